// Command flowd-plugin-mqtt is the connector for MQTT brokers.
package main

import (
	"github.com/flowd/flowd/plugins/connectors/mqtt"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(mqtt.Plugin()) }
