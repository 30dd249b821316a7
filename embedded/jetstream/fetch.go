package jetstream

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/runtime/broker"
)

// pack is a stored JetStream message: its own sequence as a varint, and then a
// broker.Pack.
type pack struct {
	broker.Pack
	number uint64
	size   int
}

func (p pack) start() place { return place{pack: p.number, record: p.First} }
func (p pack) end() place   { return place{pack: p.number + 1, record: p.Next} }

func (s *stream) Fetch(ctx context.Context, from uint64, count, size int) ([]*broker.Record, error) {
	records, err := s.fetch(ctx, from, count, size)
	if err != nil {
		return nil, fmt.Errorf("reading stream %s: %w", s.name, err)
	}
	return records, nil
}

func (s *stream) fetch(ctx context.Context, from uint64, count, size int) ([]*broker.Record, error) {
	const mostPacks = 1024
	_, end := s.index.bounds()
	if from >= end.record {
		return nil, nil
	}
	at, err := s.locate(ctx, from)
	if err != nil {
		return nil, err
	}
	records := make([]*broker.Record, 0, min(uint64(count), end.record-from))
	for at.pack < end.pack && len(records) < count && (size > 0 || len(records) == 0) {
		wanted := count - len(records)
		packs, err := s.get(ctx, at.pack, min(wanted, int(min(end.pack-at.pack, mostPacks))), min(size, s.index.estimate(wanted)))
		if err != nil {
			return nil, err
		}
		for i, p := range packs {
			for record, err := range p.Records(from) {
				if err != nil {
					return nil, fmt.Errorf("the store is damaged: %w", err)
				}
				if size -= len(record.Body); len(records) == count || size < 0 && len(records) > 0 {
					s.index.note(packs[i : i+1])
					return records, nil
				}
				records = append(records, record)
			}
			at = p.end()
		}
	}
	return records, nil
}

// get returns at least one pack, from that one on or the first after it that is
// not trimmed: up to count, and until they have size bytes. It is a direct get,
// which leaves no state on the server.
func (s *stream) get(ctx context.Context, from uint64, count, size int) ([]pack, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	inbox, arrivals := nats.NewInbox(), make(chan *nats.Msg, count+1)
	subscription, err := s.Reads.ChanSubscribe(inbox, arrivals)
	if err != nil {
		return nil, err
	}
	defer func() { _ = subscription.Unsubscribe() }() // It fails only on a closed connection.
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d,"no_hdr":true}`, from, count, max(size, 1))
	if err := s.Reads.PublishRequest("$JS.API.DIRECT.GET."+s.name, inbox, request); err != nil {
		return nil, err
	}
	var packs []pack
	for {
		var message *nats.Msg
		select {
		case message = <-arrivals:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		switch message.Header.Get("Status") {
		case "":
		case "204":
			s.index.note(packs)
			return packs, nil
		case "404":
			return nil, errMissing
		default:
			return nil, statusError(message)
		}
		number, n := binary.Uvarint(message.Data)
		opened, err := broker.ReadPack(message.Data[max(n, 0):])
		if n <= 0 || number < from || err != nil {
			return nil, fmt.Errorf("the store is damaged: message %d is not flowd's", from)
		}
		packs, from = append(packs, pack{Pack: opened, number: number, size: len(message.Data)}), number+1
	}
}
