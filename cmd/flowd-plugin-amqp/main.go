// Command flowd-plugin-amqp is the connector for RabbitMQ.
package main

import (
	"github.com/flowd/flowd/plugins/connectors/amqp"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(amqp.Plugin()) }
