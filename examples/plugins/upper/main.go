// Command upper is the smallest flowd plugin: one handler, with no settings.
//
//	go build -o flowd-plugin-upper .
package main

import (
	"bytes"
	"context"
	"errors"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{Doc: "Changes the case of payloads.", Handlers: []api.HandlerType{upper()}})
}

func upper() api.HandlerType {
	spec := api.Spec{Name: "upper", Pure: true, Doc: "Upper-cases the payload. One that is not UTF-8 is rejected."}
	return api.HandlerFunc(spec, func(_ context.Context, _ *struct{}, message *api.Message) error {
		if !utf8.Valid(message.Body) {
			return api.Reject(errors.New("the payload is not UTF-8 text"))
		}
		message.Body = bytes.ToUpper(message.Body)
		return nil
	})
}
