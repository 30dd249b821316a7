package mapping

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
)

type filterSettings struct {
	Keep bool `json:"keep" flowd:"required" doc:"Whether the message goes on."`
}

// Filter is the handler that drops messages.
func Filter() api.HandlerType {
	return api.HandlerFunc(api.Spec{
		Name: "filter", Pure: true,
		Doc: "Ends the chain, as a success, unless `keep` is true. What the message has sent so far is stored.",
	}, func(_ context.Context, settings *filterSettings, _ *api.Message) error {
		if !settings.Keep {
			return api.ErrDrop
		}
		return nil
	})
}
