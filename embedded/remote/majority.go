package remote

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	probeEvery = time.Second
	// silentProbes is how many go unanswered before a server is left. They are
	// counted, so a pause of the daemon's own does not add up.
	silentProbes = 2
)

// followMajority moves a connection on while no write gets through it. A server
// that is cut off from the others still answers pings and reads, so nothing else
// would leave it. During an election this goes round servers that are sound,
// which costs no more than any reconnect.
func (c *Cluster) followMajority(ctx context.Context, conn *nats.Conn) {
	if conn.ConnectedClusterName() == "" {
		return
	}
	var unanswered atomic.Int64
	inbox := conn.NewInbox()
	// An answer counts however late it is: a slow server is as good as the next.
	if _, err := conn.Subscribe(inbox, func(answer *nats.Msg) {
		var ack struct{ Seq uint64 }
		if json.Unmarshal(answer.Data, &ack) == nil && ack.Seq > 0 {
			unanswered.Store(0)
		}
	}); err != nil {
		return // The connection is closed.
	}
	c.workers.Go(func() {
		for ticks := time.Tick(probeEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			if !conn.IsConnected() {
				unanswered.Store(0)
			} else if unanswered.Add(1) > silentProbes {
				unanswered.Store(0)
				_ = conn.ForceReconnect() // It fails only once the connection is closed.
			} else {
				_ = conn.PublishRequest("$KV."+bucketOf(c.options)+"."+trialKey, inbox, nil) // Then it goes unanswered.
			}
		}
	})
}
