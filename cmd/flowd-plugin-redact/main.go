// Command flowd-plugin-redact is the example plugin that the quickstart uses,
// under the name that flowd looks for: go install names a program after its folder.
package main

import (
	"github.com/flowd/flowd/examples/plugins/redact/mask"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(mask.Plugin()) }
