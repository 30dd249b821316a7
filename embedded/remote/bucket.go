package remote

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/embedded/jetstream"
	"github.com/flowd/flowd/runtime/broker"
)

// FormatVersion is the version of what flowd keeps in a namespace.
const FormatVersion = 1

// The keys of a namespace's bucket. restoringKey is set while its streams hold
// only a part of a backup. trialKey is written only to see that it can be.
const (
	formatKey    = "format"
	leaseKey     = "keeper"
	restoringKey = "restoring"
	trialKey     = "trial"
)

func bucketOf(options Options) string { return "flowd-" + options.Namespace }

func (t *trunk) openBucket(ctx context.Context, options Options) error {
	if enabled, _ := t.signals.ConnectedServerJetStream(); !enabled && t.signals.ConnectedClusterName() == "" {
		return errors.New("the server does not have JetStream enabled")
	}
	config := natsjs.KeyValueConfig{Bucket: bucketOf(options), Replicas: options.Replicas}
	var stamped []byte
	open := func(ctx context.Context) (err error) {
		if t.bucket, err = t.manager.KeyValue(ctx, config.Bucket); errors.Is(err, natsjs.ErrBucketNotFound) {
			t.bucket, err = t.manager.CreateKeyValue(ctx, config)
		} else if err == nil {
			err = t.replicateBucket(ctx, config)
		}
		if err == nil {
			stamped, _, err = t.read(ctx, formatKey)
		}
		if err == nil && stamped == nil {
			stamped = []byte(strconv.Itoa(FormatVersion))
			if _, err = t.bucket.Create(ctx, formatKey, stamped); errors.Is(err, natsjs.ErrKeyExists) {
				return errors.New("another daemon is making it")
			}
		}
		return err
	}
	// Servers that have only just started, or most of which are down, are waited for.
	err := jetstream.Insist(ctx, open)
	for ; ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrNoResponders)); err = jetstream.Insist(ctx, open) {
		options.Log.Warn("JetStream does not answer, and flowd tries again", "error", err)
	}
	if err != nil {
		return err
	}
	if version, err := strconv.Atoi(string(stamped)); err != nil || version > FormatVersion {
		return fmt.Errorf("it has format %.20s, and this flowd reads up to %d: upgrade flowd", stamped, FormatVersion)
	}
	return nil
}

func (t *trunk) replicateBucket(ctx context.Context, config natsjs.KeyValueConfig) error {
	status, err := t.bucket.Status(ctx)
	if err == nil && status.Config().Replicas != config.Replicas {
		_, err = t.manager.UpdateKeyValue(ctx, config)
	}
	return err
}

// read returns nil and 0 for a key that has never been set.
func (t *trunk) read(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	entry, err := t.bucket.Get(ctx, key)
	if errors.Is(err, natsjs.ErrKeyNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	return entry.Value(), entry.Revision(), nil
}

func (c *Cluster) restoring(ctx context.Context) (is bool, err error) {
	err = jetstream.Insist(ctx, func(ctx context.Context) error {
		value, _, err := c.trunk.Load().read(ctx, restoringKey)
		is = len(value) > 0
		return err
	})
	return is, err
}

func (c *Cluster) markRestoring(ctx context.Context, mark string) error {
	return jetstream.Insist(ctx, func(ctx context.Context) error {
		_, err := c.trunk.Load().bucket.PutString(ctx, restoringKey, mark)
		return err
	})
}

// Restore has fill write to the namespace, which must be empty, or hold only a
// restore that did not end. It is empty again if fill fails.
func (c *Cluster) Restore(ctx context.Context, fill func(broker.Broker) error) error {
	t, err := c.takeUnused(ctx)
	if err != nil {
		return err
	}
	defer t.Release()
	unfinished, err := c.restoring(ctx)
	if err != nil {
		return err
	}
	streams, err := t.fence(ctx)
	if err != nil {
		return err
	}
	if names, err := streams.Streams(ctx); err != nil {
		return err
	} else if len(names) > 0 && !unfinished {
		return fmt.Errorf("the namespace %q is not empty: choose another in the broker block", c.options.Namespace)
	}
	if err := errors.Join(c.markRestoring(ctx, "yes"), empty(ctx, streams)); err != nil {
		return err
	}
	if err = fill(streams); err != nil {
		if left := empty(t.ctx, streams); left != nil {
			return errors.Join(err, left)
		}
	}
	return errors.Join(err, c.markRestoring(t.ctx, ""))
}

func empty(ctx context.Context, streams broker.Broker) error {
	names, err := streams.Streams(ctx)
	for i := 0; i < len(names) && err == nil; i++ {
		err = streams.Delete(ctx, names[i])
	}
	return err
}
