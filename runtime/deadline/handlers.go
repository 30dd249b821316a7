// Package deadline has the deadline trigger, and the handlers that arm and
// disarm it.
//
// Both handlers append a record to the trigger's log. All of a trigger's
// deadlines are equally long, so they come due in the order of that log. The
// trigger reads it twice: at its head, to know each key's latest record, and at
// its tail, to fire those that are still the latest when their time is up.
//
// A disarm that finds nothing armed may have overtaken its arm, so it stays in
// the log as long as an arm would, and voids those of messages sent before its own.
package deadline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// MaxArmed is the most keys that one trigger keeps armed.
const MaxArmed = 4_000_000

// key is the hash of a key. A record has it, in hex, as its Sender.
type key [12]byte

func logOf(s *store.Store, trigger model.Ref) *store.Cursor {
	return s.Log(string(trigger) + "/armed").Only()
}

// Deadlines joins the handlers to the triggers that they name.
type Deadlines struct {
	armed sync.Map // of *atomic.Int64, by trigger
}

func (d *Deadlines) count(trigger model.Ref) *atomic.Int64 {
	count, _ := d.armed.LoadOrStore(trigger, new(atomic.Int64))
	return count.(*atomic.Int64)
}

type armSettings struct {
	Trigger model.Ref `json:"trigger" refs:"trigger" flowd:"required,fixed" doc:"A trigger of the type deadline."`
	Key     string    `json:"key" flowd:"required" doc:"What the deadline is for, such as an order's id. It must not be empty."`
}

// Arm is the handler that starts a deadline.
func (d *Deadlines) Arm() chain.Type {
	return d.handler("arm", "Starts a deadline for `key`, or starts it anew, once the chain has succeeded. "+
		"Unless it is disarmed in time, the trigger fires with the message as it is at this point.")
}

// Disarm is the handler that cancels a deadline.
func (d *Deadlines) Disarm() chain.Type {
	return d.handler("disarm", "Cancels the deadline for `key`, once the chain has succeeded. "+
		"If there is none, it cancels one that a message sent before this one arms within the trigger's `after`.")
}

func (d *Deadlines) handler(name, doc string) chain.Type {
	return chain.Type{
		Component: api.Describe[armSettings](api.Spec{Name: name, Pure: true, Doc: doc}),
		New: func(_ context.Context, env chain.Env, handler *model.Handler) (chain.Step, error) {
			trigger := handler.Names["trigger"][0]
			log, armed := logOf(env.Store, trigger).Log(), d.count(trigger)
			return chain.Each(handler, func(_ context.Context, settings *armSettings, x *chain.Exchange) error {
				if settings.Key == "" {
					return api.Reject(errors.New("key is empty"))
				}
				// A record without an id cancels.
				record := broker.Record{Priority: api.DefaultPriority, Timestamp: x.Message.Timestamp}
				if name == "arm" {
					if armed.Load() >= MaxArmed {
						return api.Unavailability(fmt.Errorf("%s has %d keys armed, and can take no more", trigger, MaxArmed), 0)
					}
					if err := env.Destinations.CheckSize(&x.Message); err != nil {
						return api.Reject(err)
					}
					record = broker.RecordOf(&x.Message)
					record.ExpiresAt = time.Time{}
				}
				sum := sha256.Sum256([]byte(settings.Key))
				record.Sender = hex.EncodeToString(sum[:len(key{})])
				return x.Hold(destination.Send{Record: &record, Log: log, Stamped: true})
			})
		},
	}
}
