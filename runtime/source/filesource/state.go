package filesource

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/codec/intake"
)

// state is what the source saves.
type state struct {
	// Adopted counts the files that were ever taken on. It keeps ids apart
	// where nothing else would, as when a file is truncated.
	Adopted int64 `json:"adopted"`
	// Newest is the latest change that a round saw in a followed file, in Unix
	// nanoseconds.
	Newest int64 `json:"newest,omitempty"`
	// Files are in the order that they are read in, the oldest first.
	Files []*tracked `json:"files"`
}

// tracked is a file that the source has taken on.
type tracked struct {
	// ID starts the ids of the file's messages.
	ID string `json:"id"`
	// Path is the name under which a pattern last matched it.
	Path     string      `json:"path"`
	Identity identity    `json:"identity"`
	Born     int64       `json:"born,omitempty"`
	Print    fingerprint `json:"print"`
	// Safe is how far its messages are safe in flowd.
	Safe codec.Position `json:"safe"`
	// Read is its stamp when it was last read to its end.
	Read stamp `json:"read"`
	// Finished says that a file that is not followed has been read as a whole,
	// and Sum is the checksum of that.
	Finished bool   `json:"finished,omitempty"`
	Sum      uint32 `json:"sum,omitempty"`
	// Missing is since when its folder is gone.
	Missing time.Time `json:"missing,omitzero"`

	// seen is where it is in this round, or nil if it is not to be read.
	seen *sighting
	// vouched is its stamp when it was last found to be the same file.
	vouched stamp
	file    *os.File
	// stream has been fed the file up to fed.
	stream *intake.Stream
	fed    int64
	// missed says that the last round did not find it. One round can miss a file
	// that is renamed while its folder is listed.
	missed    bool
	forgotten bool
}

func (s *state) adopt(seen *sighting, born int64) *tracked {
	s.Adopted++
	id := sha256.Sum256(fmt.Append(nil, seen.path, seen.Inode, born, s.Adopted))
	file := &tracked{ID: hex.EncodeToString(id[:10]), Path: cmp.Or(seen.former, seen.path), Identity: seen.identity, Born: born, seen: seen}
	s.Files, seen.claimed = append(s.Files, file), true
	return file
}

func (r *run) load(ctx context.Context) error {
	saved, err := r.inlet.Load(ctx)
	if err == nil && len(saved) > 0 {
		err = json.Unmarshal(saved, &r.state)
	}
	if err != nil {
		return fmt.Errorf("loading how far the files were read: %w", err)
	}
	return nil
}

// save stores the state if it has changed, even during a stop.
func (r *run) save(ctx context.Context) error {
	if !r.dirty {
		return nil
	}
	saved, err := json.Marshal(r.state)
	if err == nil {
		err = r.inlet.Save(context.WithoutCancel(ctx), saved)
	}
	if err != nil {
		return fmt.Errorf("saving how far the files are read: %w", err)
	}
	r.dirty, r.savedSize, r.unsaved = false, len(saved), 0
	return nil
}
