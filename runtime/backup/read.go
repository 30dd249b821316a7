package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// A restore appends about this much at a time, to share the cost of a sync.
const appendRecords, appendBytes = 16 << 10, 4 << 20

var streamName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./-]*$`)

// Reader is a backup whose manifest has been read. It can be checked or
// restored, once.
type Reader struct {
	Manifest
	// Progress is told how many more records have been read.
	Progress func(records int)
	frames   *frameReader
}

// Open reads the start of a backup.
func Open(in io.Reader) (*Reader, error) {
	frames, err := newFrameReader(in)
	if err != nil {
		return nil, err
	}
	data, err := frames.read()
	if err != nil {
		return nil, err
	}
	r := &Reader{Progress: func(int) {}, frames: frames}
	if err := json.Unmarshal(data, &r.Manifest); err != nil {
		return nil, frames.damaged(err)
	}
	seen := map[string]bool{}
	for _, stream := range r.Streams {
		if !streamName.MatchString(stream.Name) || strings.HasSuffix(stream.Name, store.Volatile) || seen[stream.Name] {
			return nil, frames.damaged(fmt.Sprintf("it cannot have the stream %.200q", stream.Name))
		}
		seen[stream.Name] = true
	}
	return r, nil
}

// Size returns how many bytes of the file have been read.
func (r *Reader) Size() int64 { return r.frames.end }

// packs reads those of the next stream.
func (r *Reader) packs(ctx context.Context, stream Stream, take func(pack broker.Pack, size int) error) error {
	for read := uint64(0); read < stream.Records; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		data, err := r.frames.read()
		if err != nil {
			return err
		}
		pack, err := broker.ReadPack(data)
		count := pack.Next - pack.First
		if err != nil || pack.First != read+1 || count == 0 || count > min(stream.Records-read, broker.MaxAppend-appendRecords) {
			return r.frames.damaged("the records of " + stream.Name + " are not as its manifest says")
		}
		if err := take(pack, len(data)); err != nil {
			return err
		}
		read += count
		r.Progress(int(count))
	}
	return nil
}

// Check reads to the end, and returns nil if the backup is whole.
func (r *Reader) Check(ctx context.Context) error {
	for _, stream := range r.Streams {
		if err := r.packs(ctx, stream, func(broker.Pack, int) error { return nil }); err != nil {
			return err
		}
	}
	return r.frames.finish()
}

// Restore fills a broker that has no streams, and sees that a store recovers
// from it. After an error the broker holds a part, and must be thrown away.
func (r *Reader) Restore(ctx context.Context, into broker.Broker) error {
	if names, err := into.Streams(ctx); err != nil {
		return err
	} else if len(names) > 0 {
		return errors.New("the broker is not empty")
	}
	for _, stream := range r.Streams {
		if err := r.restore(ctx, stream, into); err != nil {
			return err
		}
	}
	if err := r.frames.finish(); err != nil {
		return err
	}
	restored, err := store.Open(ctx, into)
	if err != nil {
		return err
	}
	return restored.Close()
}

func (r *Reader) restore(ctx context.Context, stream Stream, into broker.Broker) error {
	target, err := into.Open(ctx, stream.Name, false)
	if err != nil {
		return err
	}
	var records []*broker.Record
	var bytes int
	return r.packs(ctx, stream, func(pack broker.Pack, size int) error {
		for record, err := range pack.Records(0) {
			if err != nil {
				return r.frames.damaged(err)
			}
			records = append(records, record)
		}
		if bytes += size; pack.Next <= stream.Records && len(records) < appendRecords && bytes < appendBytes {
			return nil
		}
		if err := into.Room(); err != nil {
			return err
		}
		_, err := target.Append(ctx, records, false)
		records, bytes = nil, 0
		return err
	})
}
