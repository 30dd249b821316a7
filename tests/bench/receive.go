package main

import (
	"cmp"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
)

// receiving times clients that empty a queue, each acknowledging what it took before it takes more.
func receiving(clients, atATime int) runner {
	return func(t *trial) (figures, error) {
		d, _, err := t.restarted(`queue "in" {}`, "queue.in", nil)
		if err != nil {
			return nil, err
		}
		var mu sync.Mutex
		var bodies []string
		var group errgroup.Group
		finish := d.meter()
		for range clients {
			group.Go(func() error {
				api := client.New(d.address, "")
				defer api.Close()
				for {
					batch, err := api.Receive(t.ctx, control.Receive{From: "queue.in", Max: atATime})
					if len(batch) == 0 {
						return err
					}
					receipts := make([]string, len(batch))
					mu.Lock()
					for i, message := range batch {
						receipts[i], bodies = message.Receipt, append(bodies, message.Payload())
					}
					mu.Unlock()
					if err := api.Ack(t.ctx, receipts); err != nil {
						return err
					}
				}
			})
		}
		if err := group.Wait(); err != nil {
			return nil, d.explain(err)
		}
		measured, err := finish(t.count)
		check := newChecker(t.count, unchanged, nil)
		return measured, cmp.Or(err, times(len(bodies), func(i int) error { return check.see([]byte(bodies[i])) }), check.finish())
	}
}
