// Package bridge puts a daemon in the terms of NATS clients, for the gateway
// that speaks their protocol: subjects and streams for destinations, and headers
// for all that a message has beside its payload.
package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Daemon is the part of an engine that a Bridge needs.
type Daemon interface {
	Publish(ctx context.Context, to model.Ref, messages []control.Outgoing) ([]string, error)
	Destinations() []*model.Destination
	Flows() control.Flows
	Status(ctx context.Context) (control.Status, error)
	Oldest(ctx context.Context, of model.Ref, subscription string) (time.Time, error)
	Browse(ctx context.Context, filter control.Filter) iter.Seq2[control.Stored, error]
	Follow(topic model.Ref, subscription string) (func(context.Context, func([]api.Message) error) error, error)
}

// Bridge is the Daemon of a gateway, which says what its methods do.
type Bridge struct {
	daemon func() Daemon
}

// New returns a bridge to whichever daemon is current.
func New(daemon func() Daemon) *Bridge { return &Bridge{daemon: daemon} }

// Publish stores messages as a client sent them.
func (b *Bridge) Publish(ctx context.Context, to string, messages []api.Message) ([]string, error) {
	outgoing := make([]control.Outgoing, len(messages))
	for i := range messages {
		var err error
		if outgoing[i], err = fromClient(&messages[i]); err != nil {
			return nil, api.Reject(err)
		}
	}
	ids, err := b.daemon().Publish(ctx, model.Ref(to), outgoing)
	switch {
	case errors.Is(err, control.ErrFull):
		return nil, api.Unavailability(err, 0)
	case errors.Is(err, control.ErrNotFound), errors.Is(err, control.ErrInvalid), errors.Is(err, control.ErrTooLarge):
		return nil, api.Reject(err)
	}
	return ids, err
}

// Topics lists the subjects that can be subscribed to.
func (b *Bridge) Topics() (subjects []string) {
	for _, declared := range b.daemon().Destinations() {
		if declared.Ref.Kind() == model.KindTopic {
			subjects = append(subjects, string(declared.Ref))
		}
	}
	return subjects
}

var groupName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,80}$`)

// Subscribe makes a non-durable subscription, which a queue group shares.
func (b *Bridge) Subscribe(topic, group string) (func(context.Context, func([]api.Message) error) error, error) {
	// A listener's subscription has at most one dot in its name.
	name := "nats.group." + group
	if group == "" {
		name = "nats.client." + strings.ToLower(rand.Text()[:12])
	} else if !groupName.MatchString(group) {
		return nil, errors.New("a queue group's name is up to 80 letters, digits, '_', '-' and '.'")
	}
	run, err := b.daemon().Follow(model.Ref(topic), name)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, deliver func([]api.Message) error) error {
		return run(ctx, func(messages []api.Message) error {
			for i := range messages {
				messages[i].Headers = toClient(&messages[i])
			}
			return deliver(messages)
		})
	}, nil
}
