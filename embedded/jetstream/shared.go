package jetstream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/flowd/flowd/runtime/broker"
)

// Sharing is what streams need on servers that other daemons use too. There any
// request may be lost, and a former writer may come back.
type Sharing struct {
	Namespace string
	Replicas  int
	// Confirm returns nil if the lease is this daemon's at some moment after the call.
	Confirm func(ctx context.Context) error
	Room    func() error
	Space   func() broker.Space
}

// shared is a broker.Broker on such servers.
type shared struct {
	*Broker
	replicas int
	confirm  func(ctx context.Context) error
	space    func() broker.Space
	mu       sync.Mutex
	open     map[string]*stream
}

// Share fences the namespace's streams: each gets an empty pack, after which no
// earlier writer knows the sequence that its next write must expect.
func Share(ctx context.Context, connections Connections, sharing Sharing) (broker.Broker, error) {
	base, err := New(connections, sharing.Room)
	if err != nil {
		return nil, err
	}
	base.names, base.subjects = namePrefix(sharing.Namespace), "flowd."+sharing.Namespace+".store."
	b := &shared{Broker: base, replicas: sharing.Replicas, confirm: sharing.Confirm, space: sharing.Space, open: map[string]*stream{}}
	names, err := b.Streams(ctx)
	if err != nil {
		return nil, err
	}
	group, fencing := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, name := range names {
		group.Go(func() error {
			_, err := b.fence(fencing, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// Else a later holder may have fenced some of them first.
	return b, b.confirm(ctx)
}

// namePrefix is short enough to leave the longest name of a stream valid.
func namePrefix(namespace string) string {
	if len(namespace) > 16 {
		sum := sha256.Sum256([]byte(namespace))
		namespace = fmt.Sprintf("%.8s%x", namespace, sum[:4])
	}
	return namespace + ":"
}

// Space implements broker.Gauge.
func (b *shared) Space() broker.Space { return b.space() }

func (b *shared) Streams(ctx context.Context) (names []string, err error) {
	err = Insist(ctx, func(ctx context.Context) (err error) {
		names, err = b.Broker.Streams(ctx)
		return err
	})
	return names, err
}

func (b *shared) Open(ctx context.Context, name string, volatile bool) (broker.Stream, error) {
	b.mu.Lock()
	s := b.open[name]
	b.mu.Unlock()
	if s != nil {
		start, end := s.index.bounds()
		s.first, s.last = start.record, end.record-1
		return s, nil
	}
	if volatile {
		return nil, fmt.Errorf("opening stream %s: a cluster keeps none in memory", name)
	}
	s, err := b.fence(ctx, name)
	if err != nil {
		return nil, err
	}
	// Whoever takes the lease from now on finds the stream, and fences it.
	return s, b.confirm(ctx)
}

func (b *shared) Delete(ctx context.Context, name string) error {
	if err := b.confirm(ctx); err != nil {
		return err
	}
	b.mu.Lock()
	delete(b.open, name)
	b.mu.Unlock()
	return Insist(ctx, func(ctx context.Context) error { return b.Broker.Delete(ctx, name) })
}

func (b *shared) fence(ctx context.Context, name string) (s *stream, err error) {
	config := b.config(name)
	config.Replicas = b.replicas
	// An earlier writer's last write may land after the end has been read. But
	// ctx may have ended with that error too, on another stream.
	for again := true; again; again = errors.Is(err, errOvertaken) && ctx.Err() == nil {
		var handle jetstream.Stream
		err = Insist(ctx, func(ctx context.Context) (err error) {
			if handle, err = b.handle(ctx, config); err == nil && handle.CachedInfo().Config.Replicas != b.replicas {
				changed := handle.CachedInfo().Config
				changed.Replicas = b.replicas
				handle, err = b.manager.UpdateStream(ctx, changed)
			}
			return err
		})
		if err == nil {
			s = b.stream(handle)
			s.shared = true
			err = s.open(ctx, handle.CachedInfo().State)
		}
		if err == nil {
			_, err = s.Append(ctx, nil, false)
			s.fenced = true
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", name, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[name] = s
	return s, nil
}

// lasting marks an error that trying again would not mend.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// Insist repeats a request to a cluster that may be electing a leader, or be out
// of reach, until it is answered. Each try gets longer than the one before.
func Insist(ctx context.Context, try func(ctx context.Context) error) error {
	deadline := time.Now().Add(patience)
	for limit, pause := time.Second, time.Millisecond; ; pause = min(4*pause, 250*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, limit)
		err := try(attempt)
		if attempt.Err() != nil {
			limit += limit / 4
		}
		if cancel(); err == nil || refused(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w (the last try: %v)", context.Cause(ctx), err) //nolint:errorlint // Only the cause decides what follows.
		}
	}
}

// refused says that a server has understood a request, and will not meet it.
func refused(err error) bool {
	if _, is := errors.AsType[lasting](err); is {
		return true
	}
	const noPeers, tooManyBatches, incompleteBatch, invalidConfig, notReplicated = 10005, 10210, 10176, 10052, 10074
	answer, is := errors.AsType[*jetstream.APIError](err)
	if !is {
		return false
	}
	switch answer.ErrorCode {
	case noPeers, tooManyBatches, incompleteBatch:
		return false
	case invalidConfig, notReplicated, jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return true
	}
	return answer.Code < 500 && answer.Code != 429
}
