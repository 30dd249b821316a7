package store

import (
	"math"

	"github.com/flowd/flowd/runtime/broker"
)

// Space returns what is left of the broker's storage, if it knows.
func (s *Store) Space() broker.Space {
	if gauge, ok := s.broker.(broker.Gauge); ok {
		return gauge.Space()
	}
	return broker.Space{Free: math.MaxInt64}
}
