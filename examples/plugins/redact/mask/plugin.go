// Package mask is the plugin "redact", which masks fields of JSON payloads.
package mask

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// Plugin returns what the program serves.
func Plugin() sdk.Plugin {
	return sdk.Plugin{Doc: "Masks sensitive data.", Handlers: []api.HandlerType{fields()}}
}

type settings struct {
	Paths []string `json:"paths" flowd:"required,fixed" doc:"The fields to mask, such as \"customer.email\". A path goes through arrays, to each element."`
	Mask  string   `json:"mask" flowd:"fixed" default:"***" doc:"The text that replaces each value."`
}

// selector finds the syntax of other path languages, which would mask nothing.
var selector = regexp.MustCompile(`^\$\.|\*|\[\d*\]`)

// Check runs when the flow is loaded.
func (s *settings) Check() error {
	if len(s.Paths) == 0 {
		return api.Invalid("paths", "name at least one field, such as \"customer.email\"")
	}
	for _, path := range s.Paths {
		if slices.Contains(strings.Split(path, "."), "") {
			return api.Invalid("paths", "%q has an empty name; write it like \"customer.email\"", path)
		}
		if selector.MatchString(path) {
			return api.Invalid("paths", "%q has an index or a wildcard; a path is only names, and goes through arrays by itself, like \"items.price\"", path)
		}
	}
	return nil
}

func fields() api.HandlerType {
	spec := api.Spec{
		Name: "fields", Pure: true,
		Doc: "Masks the named fields of a JSON payload. Every other byte stays as it was. " +
			"A field that is missing is left so, and a payload that is not JSON is rejected.",
	}
	return api.HandlerOf(spec, func(_ context.Context, _ api.Env, s *settings) (*redactor, error) {
		mask, err := json.Marshal(s.Mask)
		return &redactor{paths: s.Paths, mask: mask}, err
	})
}

type redactor struct {
	paths []string
	mask  []byte // As JSON.
}

func (r *redactor) Process(_ context.Context, _ *settings, message *api.Message) error {
	// The parser's own error is left out, as it quotes the payload.
	if !json.Valid(message.Body[bomLength(message.Body):]) {
		return api.Reject(errors.New("the payload is not JSON, so its fields cannot be masked"))
	}
	message.Body = redact(message.Body, r.paths, r.mask)
	return nil
}
