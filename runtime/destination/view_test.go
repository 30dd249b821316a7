package destination

import (
	"slices"
	"testing"

	"github.com/flowd/flowd/runtime/broker"
)

func TestABusyViewHoldsOnceWhatOthersKeepGivingBack(t *testing.T) {
	record := func(seq uint64) *broker.Record { return &broker.Record{Seq: seq, Body: []byte("x")} }
	v := &view{buffers: []buffer{{next: 4}}}
	b := &v.buffers[0]
	b.add([]*broker.Record{record(2)})
	for range 3 {
		v.takeBack(0, []*broker.Record{record(3), record(2), record(1), record(4)})
	}
	var held []uint64
	for _, record := range b.records {
		held = append(held, record.Seq)
	}
	if !slices.Equal(held, []uint64{1, 2, 3}) || b.bytes != 3 {
		t.Errorf("it holds %v, of %d bytes", held, b.bytes)
	}
}
