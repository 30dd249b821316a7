package metrics_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/metrics"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/wheel"
)

// The handler does nothing, so the difference is what measuring it costs.
func BenchmarkAHandler(b *testing.B) {
	timers := wheel.New()
	defer timers.Close()
	idle := chain.Type{Component: api.Component{Spec: api.Spec{Pure: true}}, New: func(context.Context, chain.Env, *model.Handler) (chain.Step, error) {
		return chain.StepFunc(func(context.Context, []*chain.Exchange) {}), nil
	}}
	for _, size := range []int{1, 256} {
		for _, observers := range [][]chain.Observer{nil, {metrics.New(metrics.Options{Wheel: timers})}} {
			b.Run(fmt.Sprintf("batch=%d/measured=%t", size, observers != nil), func(b *testing.B) {
				env := chain.Env{Env: api.Env{Owner: "listener.a", Log: slog.Default()}, Types: map[string]chain.Type{"idle": idle}, Observers: observers}
				handlers, err := chain.New(b.Context(), env, []*model.Handler{{Type: "idle"}})
				if err != nil {
					b.Fatal(err)
				}
				batch := make([]*chain.Exchange, size)
				for i := range batch {
					batch[i] = new(chain.Exchange)
				}
				for b.Loop() {
					handlers.Run(b.Context(), batch)
				}
			})
		}
	}
}
