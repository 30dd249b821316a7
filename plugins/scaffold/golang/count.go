package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/flowd/flowd/plugins/api"
)

type countSettings struct {
	To int `json:"to" default:"3" min:"1" doc:"The last number."`
}

func count() api.SourceType {
	spec := api.Spec{Name: "count", Doc: "Emits numbered greetings. After a restart it goes on from where it was."}
	return api.SourceFunc(spec, func(ctx context.Context, _ api.Env, settings *countSettings, inlet api.Inlet) error {
		position, err := inlet.Load(ctx)
		if err != nil {
			return err
		}
		done, _ := strconv.Atoi(string(position)) // 0 if nothing was saved.
		for n := done + 1; n <= settings.To; n++ {
			// The id comes from the input, so a repeat has the same one.
			message := &api.Message{ID: strconv.Itoa(n), Body: fmt.Appendf(nil, "hello %d", n)}
			if _, err := inlet.Emit(ctx, []*api.Message{message}); err != nil {
				return err
			}
			// Only now is the message safe in flowd.
			if err := inlet.Save(ctx, []byte(strconv.Itoa(n))); err != nil {
				return err
			}
		}
		return nil
	})
}
