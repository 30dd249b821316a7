// This program is a flowd plugin. It offers a handler and a source.
package main

import (
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(plugin()) }

func plugin() sdk.Plugin {
	return sdk.Plugin{
		Doc:      "Makes greetings, and shouts them.",
		Handlers: []api.HandlerType{upper()},
		Sources:  []api.SourceType{count()},
	}
}
