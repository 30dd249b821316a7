// Command flowd-plugin-kafka is the connector for Kafka.
package main

import (
	"github.com/flowd/flowd/plugins/connectors/kafka"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(kafka.Plugin()) }
