package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowd/flowd/plugins/api"
)

// Handler checks one kind of handler.
func Handler(ctx context.Context, kind api.HandlerType, options Options) Report {
	s := &handlerSuite{suite: newSuite(ctx, "handler "+kind.Spec.Name, options), kind: kind}
	config, ok := s.configFor(kind.Component)
	if !ok || !s.check("starts", func() (err error) { s.handler, err = s.start(config); return err }) {
		return s.report
	}
	s.check("takes the sample", s.takesSample)
	for _, payload := range awkwardPayloads() {
		s.check("survives "+payload.name, func() error { return s.survives(payload.body) })
	}
	s.check("keeps a batch's messages apart", s.keepsApart)
	s.check("runs on several threads", s.runsConcurrently)
	s.check("returns when its time is up", func() error {
		_, err := s.handle(time.Millisecond, s.handler.Handle, s.Body, s.Body)
		return err
	})
	if kind.Spec.Outbound {
		s.check("takes replies", func() error {
			_, err := s.handle(s.Timeout, s.handler.HandleReplies, s.Body, nil, binary())
			return err
		})
	}
	// On a reload the new handler starts before the old one is closed.
	s.check("starts again, and closes", func() error {
		next, err := s.start(config)
		if err != nil {
			return errors.Join(err, s.handler.Close())
		}
		closed := s.handler.Close()
		s.handler = next
		return errors.Join(closed, s.sampleStillWorks(s.Body), next.Close())
	})
	return s.report
}

type handlerSuite struct {
	*suite
	kind         api.HandlerType
	handler      api.Handler
	sampleWorked bool
	lastID       atomic.Int64
}

func (s *handlerSuite) start(config api.Config) (api.Handler, error) {
	ctx, cancel := context.WithTimeout(s.ctx, s.Timeout)
	defer cancel()
	return s.kind.New(ctx, s.env, config)
}

type payload struct {
	name string
	body []byte
}

func awkwardPayloads() []payload {
	large := slices.Concat([]byte(`{"text":"`), bytes.Repeat([]byte("x"), maxMessageSize-11), []byte(`"}`))
	return []payload{
		{"an empty payload", nil},
		{"a binary payload", binary()},
		{"long numbers", []byte(`{"id":9223372036854775807,"big":123456789012345678901234567890,"price":0.10}`)},
		{"a payload of 8MiB", large},
	}
}

func binary() []byte {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	return all
}

// handle runs the bodies as one batch, and returns their outcomes. Its error is
// a breach of the contract.
func (s *handlerSuite) handle(limit time.Duration, handle func(context.Context, []*api.Call), bodies ...[]byte) ([]error, error) {
	headers := api.Headers{{Name: "X-Check", Value: "any \xff bytes"}}
	calls, given := make([]*api.Call, len(bodies)), make([]api.Message, len(bodies))
	for i, body := range bodies {
		given[i] = api.Message{
			ID: fmt.Sprint("check-", s.lastID.Add(1)), Body: bytes.Clone(body), Headers: slices.Clone(headers),
			Timestamp: time.Now(), Attempt: 1, Destination: "queue.check", Priority: api.DefaultPriority,
		}
		message := given[i]
		calls[i] = &api.Call{Message: &message}
	}
	ctx, cancel := context.WithTimeout(s.ctx, limit)
	defer cancel()
	handle(ctx, calls)

	outcomes := make([]error, len(calls))
	for i, call := range calls {
		if !errors.Is(call.Err, api.ErrDrop) {
			outcomes[i] = call.Err
		}
		switch {
		case call.Err != nil && strings.HasPrefix(call.Err.Error(), "panic: "):
			return nil, call.Err
		case !bytes.Equal(given[i].Body, bodies[i]) || !slices.Equal(given[i].Headers, headers):
			return nil, errors.New("it wrote into a message's body or headers, which others share; replace them instead")
		}
	}
	return outcomes, nil
}

func (s *handlerSuite) takesSample() error {
	outcomes, err := s.handle(s.Timeout, s.handler.Handle, s.Body)
	if err != nil {
		return err
	}
	if s.sampleWorked = outcomes[0] == nil; !s.sampleWorked {
		return warn("it did not succeed, so the checks that follow show less: %w", outcomes[0])
	}
	return nil
}

func (s *handlerSuite) survives(body []byte) error {
	outcomes, err := s.handle(s.Timeout, s.handler.Handle, body)
	if err != nil || outcomes[0] == nil || !s.sampleWorked {
		return err
	}
	if kind, _ := api.Classify(outcomes[0]); kind != api.Rejected {
		return warn("it is %s, and would be retried; reject a message that can never succeed: %w", kind, outcomes[0])
	}
	return nil
}

// sampleStillWorks runs a batch whose last body is the sample.
func (s *handlerSuite) sampleStillWorks(bodies ...[]byte) error {
	outcomes, err := s.handle(s.Timeout, s.handler.Handle, bodies...)
	if err != nil || !s.sampleWorked {
		return err
	}
	last := outcomes[len(outcomes)-1]
	if kind, _ := api.Classify(last); last != nil && (kind == api.Failed || kind == api.Rejected) {
		return fmt.Errorf("the sample, which succeeded by itself, is now %s: %w", kind, last)
	}
	return nil
}

func (s *handlerSuite) keepsApart() error { return s.sampleStillWorks(s.Body, binary(), nil, s.Body) }

func (s *handlerSuite) runsConcurrently() error {
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			return guard(func() error { return s.sampleStillWorks(s.Body, s.Body, s.Body, s.Body) })
		})
	}
	return group.Wait()
}
