package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/flowd/flowd/plugins/api"
)

// PackSize is where a pack stops taking records.
const PackSize = 256 << 10

// A pack is the stored form of records that follow each other: the sequence of
// the first as a varint, their number in 32 bits, and then each record behind
// its length. A record is a protocol buffer with these fields. The numbers are
// part of the format of data folders and backups.
const (
	fieldBody protowire.Number = iota + 1
	fieldID
	fieldTimestamp
	fieldPriority
	// Each name is followed by its value.
	fieldHeaderName
	fieldHeaderValue
	fieldCorrelationID
	fieldReplyTo
	fieldExpiresAt
	fieldSender
	fieldDedupe
	fieldCursor
	fieldSeq
	fieldSize
	fieldAlso
	fieldDue
	fieldUntil
	// fieldNote is JSON.
	fieldNote
)

// AppendPack appends a pack of the leading records, numbered from first, and
// returns those that it had no room for. A pack of none is valid.
func AppendPack(to []byte, first uint64, records []*Record) (pack []byte, rest []*Record, err error) {
	to = protowire.AppendVarint(to, first)
	start, count := len(to), 0
	to = protowire.AppendFixed32(to, 0)
	var scratch [256]byte
	for ; count < len(records) && len(to)-start < PackSize; count++ {
		record := records[count]
		head, err := appendHead(scratch[:0], record)
		if err != nil {
			return nil, nil, err
		}
		to = protowire.AppendVarint(to, uint64(len(head)+len(record.Body)))
		to = append(append(to, head...), record.Body...)
	}
	protowire.AppendFixed32(to[:start], uint32(count))
	return to, records[count:], nil
}

// appendHead appends all of a record up to the bytes of its body.
func appendHead(to []byte, r *Record) ([]byte, error) {
	to = appendText(to, fieldID, r.ID)
	to = appendTime(to, fieldTimestamp, r.Timestamp)
	to = appendNumber(to, fieldPriority, uint64(r.Priority))
	for _, header := range r.Headers {
		to = protowire.AppendString(protowire.AppendTag(to, fieldHeaderName, protowire.BytesType), header.Name)
		to = appendText(to, fieldHeaderValue, header.Value)
	}
	to = appendText(to, fieldCorrelationID, r.CorrelationID)
	to = appendText(to, fieldReplyTo, r.ReplyTo)
	to = appendTime(to, fieldExpiresAt, r.ExpiresAt)
	to = appendText(to, fieldSender, r.Sender)
	to = appendText(to, fieldDedupe, r.Dedupe)
	to = appendText(to, fieldCursor, r.Settles.Cursor)
	to = appendNumber(to, fieldSeq, r.Settles.Seq)
	to = appendNumber(to, fieldSize, uint64(r.Settles.Size))
	to = appendText(to, fieldAlso, r.Settles.Also)
	to = appendTime(to, fieldDue, r.Due)
	to = appendTime(to, fieldUntil, r.Until)
	if r.Note != nil {
		note, err := json.Marshal(r.Note)
		if err != nil {
			return nil, err
		}
		to = protowire.AppendBytes(protowire.AppendTag(to, fieldNote, protowire.BytesType), note)
	}
	if len(r.Body) > 0 {
		to = protowire.AppendVarint(protowire.AppendTag(to, fieldBody, protowire.BytesType), uint64(len(r.Body)))
	}
	return to, nil
}

func appendText(to []byte, field protowire.Number, text string) []byte {
	if text == "" {
		return to
	}
	return protowire.AppendString(protowire.AppendTag(to, field, protowire.BytesType), text)
}

func appendNumber(to []byte, field protowire.Number, n uint64) []byte {
	if n == 0 {
		return to
	}
	return protowire.AppendVarint(protowire.AppendTag(to, field, protowire.VarintType), n)
}

// timeSize holds seconds and nanoseconds, since nanoseconds alone end in the
// year 2262.
const timeSize = 8 + 4

func appendTime(to []byte, field protowire.Number, t time.Time) []byte {
	if t.IsZero() {
		return to
	}
	to = protowire.AppendVarint(protowire.AppendTag(to, field, protowire.BytesType), timeSize)
	return protowire.AppendFixed32(protowire.AppendFixed64(to, uint64(t.Unix())), uint32(t.Nanosecond()))
}

var errMalformed = errors.New("its bytes are malformed")

// Pack is a pack that has been opened. It holds the records from First up to,
// and without, Next.
type Pack struct {
	First, Next uint64
	records     []byte
}

// ReadPack opens a pack, and goes on using data.
func ReadPack(data []byte) (Pack, error) {
	first, n := protowire.ConsumeVarint(data)
	count, m := protowire.ConsumeFixed32(data[max(n, 0):])
	if n < 0 || m < 0 || int(count) > len(data) || first+uint64(count) < first {
		return Pack{}, fmt.Errorf("a pack of records: %w", errMalformed)
	}
	return Pack{First: first, Next: first + uint64(count), records: data[n+m:]}, nil
}

// Records yields the records from that sequence on. They share no memory with
// the pack, so that one which is held for long does not hold the rest.
func (p Pack) Records(from uint64) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		for seq, rest := p.First, p.records; seq < p.Next; seq++ {
			data, n := protowire.ConsumeBytes(rest)
			if n >= 0 && seq < from {
				rest = rest[n:]
				continue
			}
			record, err := &Record{Seq: seq}, errMalformed
			if n >= 0 {
				rest, err = rest[n:], record.read(data)
			}
			if err != nil {
				yield(nil, fmt.Errorf("record %d: %w", seq, err))
				return
			}
			if !yield(record, nil) {
				return
			}
		}
	}
}

func (r *Record) read(data []byte) error {
	for len(data) > 0 {
		field, kind, n := protowire.ConsumeTag(data)
		if n < 0 {
			return errMalformed
		}
		var number uint64
		var value []byte
		if data = data[n:]; kind == protowire.VarintType {
			number, n = protowire.ConsumeVarint(data)
		} else {
			value, n = protowire.ConsumeBytes(data)
		}
		if n < 0 {
			return errMalformed
		}
		if err := r.set(field, number, value); err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

func (r *Record) set(field protowire.Number, number uint64, value []byte) (err error) {
	switch field {
	case fieldBody:
		r.Body = bytes.Clone(value)
	case fieldID:
		r.ID = string(value)
	case fieldTimestamp:
		r.Timestamp, err = readTime(value)
	case fieldPriority:
		r.Priority = int(number)
	case fieldHeaderName:
		r.Headers = append(r.Headers, api.Header{Name: string(value)})
	case fieldHeaderValue:
		if len(r.Headers) == 0 {
			return errMalformed
		}
		r.Headers[len(r.Headers)-1].Value = string(value)
	case fieldCorrelationID:
		r.CorrelationID = string(value)
	case fieldReplyTo:
		r.ReplyTo = string(value)
	case fieldExpiresAt:
		r.ExpiresAt, err = readTime(value)
	case fieldSender:
		r.Sender = string(value)
	case fieldDedupe:
		r.Dedupe = string(value)
	case fieldCursor:
		r.Settles.Cursor = string(value)
	case fieldSeq:
		r.Settles.Seq = number
	case fieldSize:
		r.Settles.Size = int(number)
	case fieldAlso:
		r.Settles.Also = string(value)
	case fieldDue:
		r.Due, err = readTime(value)
	case fieldUntil:
		r.Until, err = readTime(value)
	case fieldNote:
		err = json.Unmarshal(value, &r.Note)
	default:
		err = fmt.Errorf("it has the unknown field %d", field)
	}
	return err
}

func readTime(value []byte) (time.Time, error) {
	if len(value) != timeSize {
		return time.Time{}, errMalformed
	}
	seconds, n := protowire.ConsumeFixed64(value)
	nanoseconds, _ := protowire.ConsumeFixed32(value[n:])
	return time.Unix(int64(seconds), int64(nanoseconds)), nil
}
