package jetstream

import (
	"context"
	"errors"
	"sync"
)

// place is where a pack starts: its sequence in JetStream, and that of its
// first record. A stream's end is where its next pack will start.
type place struct{ pack, record uint64 }

// index knows a stream's two ends and the places that readers have lately
// reached, as most fetches start where one ended. Its size is fixed.
type index struct {
	mu         sync.Mutex
	start, end place
	recent     []place
	oldest     int
	// recordSize is the mean in the packs that were last read.
	recordSize int
}

const mostRecent = 256

func (x *index) bounds() (start, end place) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.start, x.end
}

func (x *index) grow(end place) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.end = end
}

func (x *index) shrink(start place) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if start.pack > x.start.pack {
		x.start = start
	}
}

// note remembers the packs' last, and what follows it.
func (x *index) note(packs []pack) {
	x.mu.Lock()
	defer x.mu.Unlock()
	last := packs[len(packs)-1]
	x.recordSize = last.size / int(max(last.Next-last.First, 1))
	for _, at := range []place{last.start(), last.end()} {
		if len(x.recent) < mostRecent {
			x.recent = append(x.recent, at)
		} else {
			x.recent[x.oldest], x.oldest = at, (x.oldest+1)%mostRecent
		}
	}
}

// estimate returns about how many bytes so many records take.
func (x *index) estimate(records int) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return records * x.recordSize
}

// around returns the known places nearest to a record: one at or before it,
// unless it is trimmed, and one after it, unless it is past the end.
func (x *index) around(record uint64) (low, high place) {
	x.mu.Lock()
	defer x.mu.Unlock()
	low, high = x.start, x.end
	for _, at := range x.recent {
		if at.record <= record && at.pack > low.pack {
			low = at
		} else if at.record > record && at.pack < high.pack {
			high = at
		}
	}
	return low, high
}

var errMissing = errors.New("the store is damaged: messages are missing")

// locate returns the place of the pack that holds a record, which is before the
// stream's end, or of the first pack if the record is trimmed.
func (s *stream) locate(ctx context.Context, record uint64) (place, error) {
	low, high := s.index.around(record)
	for step := 0; low.record < record && low.pack+1 < high.pack; step++ {
		// Guessing from the mean suits packs of like sizes, and halving any.
		share := 0.5
		if step%3 < 2 {
			share = float64(record-low.record) / float64(high.record-low.record)
		}
		guess := min(low.pack+max(uint64(share*float64(high.pack-low.pack)), 1), high.pack-1)
		packs, err := s.get(ctx, guess, 1, 1)
		if err != nil {
			return place{}, err
		}
		switch found := packs[0]; {
		case found.Next <= record:
			low = found.end()
		case found.First <= record || found.number > guess: // The second is a trim meanwhile.
			return found.start(), nil
		default:
			high = found.start()
		}
	}
	return low, nil
}
