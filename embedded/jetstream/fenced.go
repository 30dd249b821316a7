package jetstream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/flowd/flowd/runtime/broker"
)

// writeHeader tells one write from any other at its place.
const writeHeader = "Flowd-Write"

var errOvertaken = errors.New("another daemon has written to it")

// appendFenced is append on shared servers. It is one write, which holds only if
// the stream still ends where this writer left it. So it can be sent again, and
// a former writer's is refused.
func (s *stream) appendFenced(ctx context.Context, records []*broker.Record) (end place, err error) {
	const headerRoom = 1 << 10
	_, start := s.index.bounds()
	var messages [][]byte
	for end = start; len(messages) == 0 || len(records) > 0; {
		data, rest, err := broker.AppendPack(binary.AppendUvarint(nil, end.pack), end.record, records)
		if err != nil {
			return end, err
		}
		pieces := cutPack(data, end.pack, int(s.Writes.MaxPayload())-headerRoom)
		end = place{pack: end.pack + uint64(len(pieces)), record: end.record + uint64(len(records)-len(rest))}
		messages, records = append(messages, pieces...), rest
	}
	id := nuid.Next()
	err = Insist(ctx, func(ctx context.Context) error {
		err := s.publish(ctx, messages, start.pack, id)
		if !wrongSequence(err) {
			return err
		} else if !s.fenced {
			return lasting{errOvertaken}
		}
		// The write may be there from a try whose answer was lost.
		there, err := s.handle.GetMsg(ctx, start.pack)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return errors.New("its end is not where it was")
		} else if err == nil && there.Header.Get(writeHeader) != id {
			return lasting{errOvertaken}
		}
		return err
	})
	if err == nil {
		s.index.grow(end)
	}
	return end, err
}

func wrongSequence(err error) bool {
	const duringAnotherWrite = 10164
	answer, is := errors.AsType[*jetstream.APIError](err)
	return is && (answer.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || answer.ErrorCode == duringAnotherWrite)
}

// publish stores all the messages, from that sequence on, or none.
func (s *stream) publish(ctx context.Context, messages [][]byte, first uint64, id string) error {
	batch := nuid.Next()
	for i, data := range messages {
		message, final := &nats.Msg{Subject: s.subject, Data: data, Header: nats.Header{}}, i == len(messages)-1
		if i == 0 {
			message.Header.Set(writeHeader, id)
			message.Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(first-1, 10))
		}
		if len(messages) > 1 {
			joinBatch(message, batch, uint64(i+1), final)
		}
		if !final {
			if err := s.Writes.PublishMsg(message); err != nil {
				return err
			}
			continue
		}
		answer, err := s.Writes.RequestMsgWithContext(ctx, message)
		if err == nil {
			err = checkAck(answer, first+uint64(i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A piece is a part of a pack that is larger than the servers' max_payload. It
// starts with a zero, and then has as varints its own sequence, the pack's, and
// the number of pieces.
type piece struct {
	number, first, count uint64
	data                 []byte
}

// cutPack returns the messages that hold a pack.
func cutPack(data []byte, first uint64, size int) (messages [][]byte) {
	if len(data) <= size {
		return [][]byte{data}
	}
	for part := range slices.Chunk(data, size) {
		head := []byte{0}
		for _, n := range []uint64{first + uint64(len(messages)), first, uint64((len(data) + size - 1) / size)} {
			head = binary.AppendUvarint(head, n)
		}
		messages = append(messages, append(head, part...))
	}
	return messages
}

// readPiece takes a whole pack as its own only piece.
func readPiece(message []byte) (p piece, ok bool) {
	number, n := binary.Uvarint(message)
	if n <= 0 || number > 0 {
		return piece{number: number, first: number, count: 1, data: message}, n > 0
	}
	p.data = message[n:]
	for _, field := range []*uint64{&p.number, &p.first, &p.count} {
		if *field, n = binary.Uvarint(p.data); n <= 0 {
			return p, false
		}
		p.data = p.data[n:]
	}
	return p, p.first <= p.number && p.number-p.first < p.count && p.count <= mostPacks
}

// getShared is get on shared servers, where a replica may be behind, and an
// answer may be lost in part.
func (s *stream) getShared(ctx context.Context, from uint64, count, size int) (packs []pack, err error) {
	var skippedTo uint64
	err = Insist(ctx, func(ctx context.Context) error {
		pieces, err := s.request(ctx, from, count, size)
		if err != nil {
			return err
		}
		if first := pieces[0].number; first > from && first != skippedTo {
			skippedTo = first // A trim gives the same answer again.
			return errMissing
		}
		if packs = packs[:0]; pieces[0].count > 1 {
			if pieces[0], err = s.join(ctx, pieces[0]); err != nil {
				return err
			}
			pieces = pieces[:1]
		}
		for i, p := range pieces {
			if i > 0 && (p.count > 1 || p.number != pieces[i-1].number+1) {
				break
			}
			opened, err := openPack(p)
			if err != nil {
				return lasting{err}
			}
			packs = append(packs, opened)
		}
		return nil
	})
	return packs, err
}

// join returns the whole of the pack that p is a piece of.
func (s *stream) join(ctx context.Context, p piece) (piece, error) {
	whole := piece{number: p.first, first: p.first, count: p.count}
	for next, end := p.first, p.first+p.count; next < end; {
		pieces, err := s.request(ctx, next, int(end-next), 8<<20)
		if err != nil {
			return whole, err
		}
		for _, p := range pieces {
			if p.number != next {
				return whole, fmt.Errorf("message %d did not arrive", next)
			}
			whole.data, next = append(whole.data, p.data...), next+1
		}
	}
	return whole, nil
}
