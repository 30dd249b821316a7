// Command redact is a flowd plugin that masks fields of JSON payloads.
//
//	go build -o flowd-plugin-redact .
package main

import (
	"github.com/flowd/flowd/examples/plugins/redact/mask"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() { sdk.Serve(mask.Plugin()) }
