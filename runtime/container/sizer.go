package container

import "time"

const (
	maxBatch = 4096
	// batchTime is about how long a batch should keep a worker: longer, and it
	// holds messages that another could take, or that an urgent one should pass.
	batchTime = 25 * time.Millisecond
	// trialEvery is how often a larger batch is tried though batches are slow.
	trialEvery = 16
)

// sizer finds how many messages to give a worker at a time, from how long
// batches take. A handler that is slow for each message ends up at one. One
// that is slow for each call, whatever its size, gets large batches all the same.
type sizer struct {
	size, most int
	// each is the time a message took in the last full batch.
	each  time.Duration
	slow  int
	trial bool
}

func newSizer(batches bool) sizer {
	if batches {
		return sizer{size: 1, most: maxBatch}
	}
	return sizer{size: 1, most: 1}
}

// observe takes in that a batch of n took that long.
func (s *sizer) observe(n int, took time.Duration) {
	each := took / time.Duration(n)
	switch {
	case took > 40*batchTime, n < s.size && took > 4*batchTime && each > 4*s.each:
		s.size, s.trial = min(s.size, max(int(batchTime/max(each, 1)), 1)), false
	case n < s.size:
		return
	case took < batchTime/4:
		s.size *= 4
	case took < batchTime:
		s.size += (s.size + 1) / 2
	case s.trial && each < s.each*3/4:
		s.size *= 2
	case s.trial || each > s.each*3/2:
		s.size, s.trial = max(s.size/2, 1), false
	default:
		if s.slow++; s.slow%trialEvery == 1 {
			s.size, s.trial = s.size*2, true
		}
	}
	s.size, s.each = min(s.size, s.most), each
}
