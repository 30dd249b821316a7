// Command flowd-plugin-postgres is the connector for PostgreSQL.
package main

import (
	"github.com/flowd/flowd/plugins/connectors/postgres"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(postgres.Plugin()) }
