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
	"github.com/flowd/flowd/runtime/model"
)

// maxHeaders bounds those that one handler sets, as the API bounds those of a send.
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
		message.Headers = changed(message.Headers, settings.Headers)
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

// changed is Headers.With or Without for each change, in the order of their
// names. Those two each search and copy all the headers, so they serve only for a few.
func changed(headers api.Headers, changes map[string]*string) api.Headers {
	const few = 8
	names := slices.Sorted(maps.Keys(changes))
	if len(names) <= few {
		for _, name := range names {
			if value := changes[name]; value != nil {
				headers = headers.With(name, *value)
			} else {
				headers = headers.Without(name)
			}
		}
		return headers
	}
	places, removed := make(map[string]int, len(headers)+len(names)), map[int]bool{}
	for i, header := range headers {
		places[model.FoldCase(header.Name)] = i
	}
	all := slices.Grow(slices.Clone(headers), len(names))
	for _, name := range names {
		key, value := model.FoldCase(name), changes[name]
		switch i, found := places[key]; {
		case value == nil && found:
			removed[i] = true
			delete(places, key)
		case found:
			all[i] = api.Header{Name: name, Value: *value}
		case value != nil:
			places[key], all = len(all), append(all, api.Header{Name: name, Value: *value})
		}
	}
	kept := all[:0]
	for i, header := range all {
		if !removed[i] {
			kept = append(kept, header)
		}
	}
	return kept
}
