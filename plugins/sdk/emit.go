package sdk

import (
	"context"
	"fmt"

	"github.com/flowd/flowd/plugins/api"
)

// EmitAll is Inlet.Emit for a source that must get past a message whose headers
// are too large even for a dead letter. Such a one becomes a dead letter whose
// payload is its id and headers, quoted and a line each, an empty line, and its
// own payload. Only a payload that no dead letter can hold stops the source.
func EmitAll(ctx context.Context, inlet api.Inlet, messages []*api.Message) (safe int, err error) {
	for {
		n, refusal := inlet.Emit(ctx, messages[safe:])
		safe += n
		if kind, _ := api.Classify(refusal); kind != api.Rejected || safe == len(messages) {
			return safe, refusal
		}
		if err := inlet.Reject(ctx, flatten(messages[safe]), refusal); err != nil {
			return safe, fmt.Errorf("it stays upstream until someone removes it: %w", err)
		}
		safe++
	}
}

func flatten(message *api.Message) *api.Message {
	body := fmt.Appendf(nil, "id: %q\ncorrelation_id: %q\n", message.ID, message.CorrelationID)
	for _, header := range message.Headers {
		body = fmt.Appendf(body, "%q: %q\n", header.Name, header.Value)
	}
	return &api.Message{ID: fmt.Sprintf("%.300s", message.ID), Timestamp: message.Timestamp, Body: append(append(body, '\n'), message.Body...)}
}
