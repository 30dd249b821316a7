package main

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
)

// upperSettings are what a flow may write in the handler's block.
type upperSettings struct {
	Suffix string `json:"suffix" doc:"Text to add at the end."`
}

func upper() api.HandlerType {
	spec := api.Spec{Name: "upper", Doc: "Upper-cases the payload. One that is not UTF-8 is rejected."}
	return api.HandlerFunc(spec, func(_ context.Context, settings *upperSettings, message *api.Message) error {
		if !utf8.Valid(message.Body) {
			// No retry could help, so this is a dead letter at once.
			return api.Reject(errors.New("the payload is not UTF-8 text"))
		}
		message.Body = slices.Concat(bytes.ToUpper(message.Body), []byte(settings.Suffix))
		return nil
	})
}
