package jetstream

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/runtime/broker"
)

// mostPacks is how many messages one request asks for.
const mostPacks = 1024

// pack is a stored JetStream message: its own sequence as a varint, and then a
// broker.Pack.
type pack struct {
	broker.Pack
	// It takes up that many messages, from number on.
	number, messages uint64
	size             int
}

func (p pack) start() place { return place{pack: p.number, record: p.First} }
func (p pack) end() place   { return place{pack: p.number + p.messages, record: p.Next} }

func (s *stream) Fetch(ctx context.Context, from uint64, count, size int) ([]*broker.Record, error) {
	records, err := s.fetch(ctx, from, count, size)
	if err != nil {
		return nil, fmt.Errorf("reading stream %s: %w", s.name, err)
	}
	return records, nil
}

func (s *stream) fetch(ctx context.Context, from uint64, count, size int) ([]*broker.Record, error) {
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
// not trimmed: up to count, and until they have size bytes.
func (s *stream) get(ctx context.Context, from uint64, count, size int) (packs []pack, err error) {
	if s.shared {
		packs, err = s.getShared(ctx, from, count, size)
	} else {
		packs, err = s.getOnce(ctx, from, count, size)
	}
	if err == nil {
		s.index.note(packs)
	}
	return packs, err
}

func (s *stream) getOnce(ctx context.Context, from uint64, count, size int) ([]pack, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pieces, err := s.request(ctx, from, count, size)
	packs := make([]pack, len(pieces))
	for i := 0; i < len(pieces) && err == nil; i++ {
		packs[i], err = openPack(pieces[i])
	}
	return packs, err
}

func openPack(whole piece) (pack, error) {
	_, n := binary.Uvarint(whole.data)
	opened, err := broker.ReadPack(whole.data[max(n, 0):])
	if err != nil {
		return pack{}, errForeign(whole.number)
	}
	return pack{Pack: opened, number: whole.number, messages: whole.count, size: len(whole.data)}, nil
}

func errForeign(number uint64) error {
	return fmt.Errorf("the store is damaged: message %d is not flowd's", number)
}

// request returns at least one message. It is a direct get, which leaves no
// state on the server.
func (s *stream) request(ctx context.Context, from uint64, count, size int) ([]piece, error) {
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
	var pieces []piece
	for {
		var message *nats.Msg
		select {
		case message = <-arrivals:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		switch status := message.Header.Get("Status"); {
		case status == "204" && len(pieces) > 0:
			return pieces, nil
		case status == "204", status == "404":
			return nil, errMissing
		case status != "":
			return nil, statusError(message)
		}
		p, ok := readPiece(message.Data)
		if !ok || p.number < from {
			return nil, lasting{errForeign(from)}
		}
		pieces, from = append(pieces, p), p.number+1
	}
}
