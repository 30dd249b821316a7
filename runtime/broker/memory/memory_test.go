package memory_test

import (
	"testing"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/brokertest"
	"github.com/flowd/flowd/runtime/broker/memory"
)

func TestConformance(t *testing.T) {
	setUp := func(*testing.T) func() broker.Broker {
		b := memory.New()
		return func() broker.Broker {
			b = b.Restarted()
			return b
		}
	}
	brokertest.Run(t, setUp)
	brokertest.Volatile(t, setUp)
}
