package store

import (
	"math"

	"github.com/flowd/flowd/runtime/broker"
)

// Space returns what is left of the broker's storage, if it knows. Unless that
// is plenty, it counts the appends that are under way.
func (s *Store) Space() broker.Space {
	gauge, ok := s.broker.(broker.Gauge)
	if !ok {
		return broker.Space{Free: math.MaxInt64}
	}
	const plenty = 256 << 20
	if space := gauge.Space(); space.Free-space.Low > plenty {
		return space
	}
	var queued int64
	s.mu.Lock()
	for _, log := range s.logs {
		queued += log.queued.Bytes
	}
	s.mu.Unlock()
	space := gauge.Space() // Again, so that an append that ends meanwhile is not missed.
	space.Free -= queued
	return space
}
