package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/tests/servers"
)

// serveNATS is the process that Bento's queues live in.
func serveNATS(ctx context.Context, address, dir string, synced bool) error {
	listen, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	broker, err := server.NewServer(&server.Options{
		Host: listen.Addr().String(), Port: int(listen.Port()), JetStream: true, StoreDir: dir, SyncAlways: synced, NoSigs: true,
	})
	if err != nil {
		return err
	}
	broker.ConfigureLogger()
	broker.Start()
	<-ctx.Done()
	broker.Shutdown()
	broker.WaitForShutdown()
	return nil
}

// broker is a running nats-server with the streams "in" and "out". They have
// limits retention, under which JetStream is consumed fastest.
type broker struct {
	*process
	trial   *trial
	url     string
	js      jetstream.JetStream
	in, out jetstream.Stream
}

func (t *trial) startNATS(synced bool) (*broker, error) {
	address, addressErr := servers.FreeAddress()
	self, selfErr := os.Executable()
	if err := errors.Join(addressErr, selfErr); err != nil {
		return nil, err
	}
	p, err := t.start("nats", nil, self, "nats-server", address, "nats-data", strconv.FormatBool(synced))
	if err != nil {
		return nil, err
	}
	b := &broker{process: p, trial: t, url: "nats://" + address}
	var conn *nats.Conn
	// Without reconnection, the connection closes when the process ends.
	if err := p.awaitSuccess(func() (err error) { conn, err = nats.Connect(b.url, nats.NoReconnect()); return err }); err != nil {
		return nil, err
	}
	if b.js, err = jetstream.New(conn); err != nil {
		return nil, err
	}
	if b.in, err = b.js.CreateOrUpdateStream(t.ctx, jetstream.StreamConfig{Name: "in"}); err != nil {
		return nil, p.explain(err)
	}
	b.out, err = b.js.CreateOrUpdateStream(t.ctx, jetstream.StreamConfig{Name: "out"})
	return b, p.explain(err)
}

// filledNATS returns a fresh server whose stream "in" holds the trial's orders.
func (t *trial) filledNATS(synced bool) (*broker, error) {
	b, err := t.startNATS(false)
	if err != nil {
		return nil, err
	}
	for id := range t.count {
		stored, err := b.js.PublishAsync("in", newOrder(id).json())
		if err != nil {
			return nil, b.explain(err)
		}
		if id%2000 != 0 && id != t.count-1 {
			continue
		}
		select {
		case <-stored.Ok():
		case err := <-stored.Err():
			return nil, b.explain(err)
		case <-b.exited:
			return nil, b.explain(errors.New("it ended while being filled"))
		}
	}
	if err := b.stop(); err != nil {
		return nil, err
	}
	return t.startNATS(synced)
}

// check reads all that is in the stream "out", and checks it.
func (b *broker) check(c *checker) error {
	reader, err := b.out.CreateConsumer(b.trial.ctx, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy})
	if err != nil {
		return err
	}
	for left := int(reader.CachedInfo().NumPending); left > 0; {
		batch, err := reader.Fetch(min(left, 5000))
		if err != nil {
			return err
		}
		before := left
		for message := range batch.Messages() {
			if err := c.see(message.Data()); err != nil {
				return err
			}
			left--
		}
		if left == before {
			return errors.Join(fmt.Errorf("the last %d of the output cannot be read", left), batch.Error())
		}
	}
	return c.finish()
}
