package stateful

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

type dedupeSettings struct {
	Key    string        `json:"key" flowd:"required" doc:"What makes two messages the same. It must not be empty."`
	Within time.Duration `json:"within" default:"1h" min:"1ms" flowd:"fixed" doc:"How long a key is remembered after its chain succeeded."`
}

// Dedupe is the handler that drops repeats.
func Dedupe() chain.Type {
	return chain.Type{
		Component: api.Describe[dedupeSettings](api.Spec{
			Name: "dedupe", Batch: true,
			Doc: "Ends the chain, as a success, for a `key` whose chain has succeeded `within` a time, across restarts. " +
				"A repeat of a key that is in flight waits for its outcome. The keys are stored under the handler's `name`.",
		}),
		New: func(ctx context.Context, env chain.Env, handler *model.Handler) (chain.Step, error) {
			binder, err := api.NewBinder[dedupeSettings](handler.Config)
			if err != nil {
				return nil, err
			}
			name := fmt.Sprintf("%s/seen/%s/%d", env.Owner, digest(handler.Name), env.Count("dedupe "+handler.Name))
			table, err := env.Store.Table(ctx, name+destination.IDsSuffix, binder.Fixed().Within)
			d := &deduper{binder: binder, table: table, marks: env.Store.Log(name), reserved: map[string]reservation{}}
			d.marks.Fleeting()
			return chain.WithTraits(d, chain.Follows), err
		},
	}
}

func digest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

type deduper struct {
	binder *api.Binder[dedupeSettings]
	table  *store.Table
	// marks takes the records that mark keys in the table, and keeps none.
	marks *store.Log

	mu       sync.Mutex
	reserved map[string]reservation
}

// reservation is a key's, from when a message passes until its round has ended.
type reservation struct {
	round *chain.Round
	ended chan struct{}
	fate  *chain.Fate
}

func (d *deduper) Run(ctx context.Context, batch []*chain.Exchange) {
	var scratch dedupeSettings
	keys := make([]string, len(batch))
	for i, x := range batch {
		settings, err := d.binder.Bind(x.Call.Args, &scratch)
		if x.Call.Err = err; err == nil && settings.Key == "" {
			x.Call.Err = api.Reject(errors.New("key is empty"))
		} else if err == nil {
			keys[i] = digest(settings.Key)
		}
	}
	// All are reserved in one step, so that two batches cannot wait for each other.
	for busy := d.reserve(batch, keys); busy != nil; busy = d.reserve(batch, keys) {
		select {
		case <-busy:
		case <-ctx.Done():
			for _, x := range batch {
				x.Call.Err = api.Unavailability(errors.New("another message with the same key is still in flight"), 0)
			}
			return
		}
	}
}

// reserve decides on each message, unless it must wait: then it returns for what.
func (d *deduper) reserve(batch []*chain.Exchange, keys []string) (busy <-chan struct{}) {
	round := batch[0].Round
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range keys {
		if held, ok := d.reserved[key]; ok && held.round != round {
			return held.ended
		}
	}
	known, full, err := d.table.Known(keys)
	ended := make(chan struct{})
	for i, x := range batch {
		held, ok := d.reserved[keys[i]]
		switch {
		case x.Call.Err != nil:
		case err != nil:
			x.Call.Err = api.Unavailability(err, 0)
		case ok && x.Follow(held.fate), known[i]:
			x.Call.Err = api.ErrDrop
		case full:
			x.Call.Err = api.Unavailability(fmt.Errorf("it remembers %d keys, and can take no more: shorten within", store.MaxMarks), 0)
		default:
			d.reserved[keys[i]] = reservation{round: round, ended: ended, fate: x.Fate()}
			mark := &broker.Record{ID: keys[i], Dedupe: d.table.Name(), Priority: api.DefaultPriority}
			x.Call.Err = x.Hold(destination.Send{Record: mark, Log: d.marks, Forced: true, Rank: destination.Sealing})
		}
	}
	round.Defer(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, key := range keys {
			if d.reserved[key].round == round {
				delete(d.reserved, key)
			}
		}
		close(ended)
	})
	return nil
}
