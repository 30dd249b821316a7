package remote

import (
	"context"
	"testing"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

// A store ends its context with the error of its first write that fails.
func TestOpeningEndsWithAContextWhoseCauseIsAFence(t *testing.T) {
	t.Parallel()
	options := Options{URLs: rig.StartNATS(t, servers.NATSOptions{Servers: 1}).URLs()}
	former := keep(t, join(t, options))
	stale, err := former.Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	keep(t, join(t, options))
	_, err = stale.Append(t.Context(), []*broker.Record{{}}, false)
	ctx, fail := context.WithCancelCause(t.Context())
	fail(err)
	_, err = former.Open(ctx, "queue.new", false)
	refused(t, err, "another daemon has written")
}
