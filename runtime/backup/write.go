package backup

import (
	"context"
	"encoding/json"
	"io"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// Write writes a backup of the store as it is now, while the store goes on. It
// holds one batch of records at a time.
func Write(ctx context.Context, out io.Writer, s *store.Store) error {
	snapshot, err := s.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.Release()
	manifest := Manifest{Taken: snapshot.Taken.UTC()}
	for _, part := range snapshot.Parts {
		manifest.Streams = append(manifest.Streams, Stream{Name: part.Name, Records: part.Records()})
	}
	data, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	frames, err := newFrameWriter(out)
	if err != nil {
		return err
	}
	if err := frames.write(data); err != nil {
		return err
	}
	for _, part := range snapshot.Parts {
		next := uint64(1)
		err := part.Read(ctx, func(records []*broker.Record) (err error) {
			for len(records) > 0 && err == nil {
				count := len(records)
				if data, records, err = broker.AppendPack(data[:0], next, records); err == nil {
					next, err = next+uint64(count-len(records)), frames.write(data)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return frames.write(nil)
}
