// Package mapping has the handlers that only apply expressions: set and filter.
package mapping

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// maxHeaders bounds those that one handler sets: each is compared with all the others.
const maxHeaders = 1000

type setSettings struct {
	Body    json.RawMessage    `json:"body" excludes:"text" doc:"The new payload: any value, written as JSON."`
	Text    *string            `json:"text" doc:"The new payload, written as it is."`
	Headers map[string]*string `json:"headers" doc:"Headers to add or replace. One that is null is removed."`
}

// Set is the handler that changes a message's payload and headers.
func Set() api.HandlerType {
	set := api.HandlerFunc(api.Spec{
		Name: "set", Pure: true,
		Doc: "Changes the payload, the headers, or both. All its expressions see the message as it came.",
	}, func(_ context.Context, settings *setSettings, message *api.Message) error {
		if settings.Body != nil {
			message.Body = settings.Body
		} else if settings.Text != nil {
			message.Body = []byte(*settings.Text)
		}
		if len(settings.Headers) == 0 {
			return nil
		} else if len(settings.Headers) > maxHeaders {
			return api.Reject(fmt.Errorf("headers has %d names, and the limit is %d", len(settings.Headers), maxHeaders))
		}
		for _, name := range slices.Sorted(maps.Keys(settings.Headers)) {
			if value := settings.Headers[name]; value != nil {
				message.Headers = message.Headers.With(name, *value)
			} else {
				message.Headers = message.Headers.Without(name)
			}
		}
		return nil
	})
	set.Check = func(config api.Config) error {
		fixed, err := api.Decode[setSettings](config)
		if err == nil && len(config.PerMessage) == 0 && fixed.Body == nil && fixed.Text == nil && fixed.Headers == nil {
			return errors.New("it sets nothing: give body, text or headers")
		}
		return err
	}
	return set
}
