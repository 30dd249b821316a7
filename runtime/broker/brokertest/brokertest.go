// Package brokertest is the conformance suite of the storage interface. Every
// broker.Broker must pass it.
package brokertest

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
)

// Run runs the suite. setUp makes empty storage, and returns a function that
// starts a broker on it, having stopped the one that it started before.
func Run(t *testing.T, setUp func(*testing.T) (start func() broker.Broker)) {
	for name, test := range map[string]func(*trial){
		"numbers appends of every size":       numbersAppends,
		"keeps every field exactly":           keepsFields,
		"keeps the largest record":            keepsLargest,
		"limits a fetch by count and size":    limitsFetches,
		"finds any record":                    findsAnyRecord,
		"serves readers beside a writer":      servesReaders,
		"trims only what it is told to":       trims,
		"keeps streams apart, by their names": keepsNames,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := setUp(t)
			test(&trial{T: t, start: start, broker: start()})
		})
	}
}

const (
	name    = "queue.orders/4"
	anySize = math.MaxInt32
)

type trial struct {
	*testing.T
	start  func() broker.Broker
	broker broker.Broker
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) open(name string) broker.Stream {
	t.Helper()
	stream, err := t.broker.Open(t.Context(), name, false)
	t.must(err)
	return stream
}

// restart returns the stream after a restart, and checks its bounds.
func (t *trial) restart(first, last uint64) broker.Stream {
	t.Helper()
	t.broker = t.start()
	stream := t.open(name)
	if gotFirst, gotLast := stream.Bounds(); gotFirst != first || gotLast != last {
		t.Fatalf("the bounds are %d and %d, not %d and %d", gotFirst, gotLast, first, last)
	}
	return stream
}

// add appends records whose ids are the sequences that they must get.
func (t *trial) add(stream broker.Stream, first, last uint64, size int, atomic bool) {
	t.Helper()
	var records []*broker.Record
	for seq := first; seq <= last; seq++ {
		records = append(records, &broker.Record{ID: strconv.FormatUint(seq, 10), Body: make([]byte, size)})
	}
	if got, err := stream.Append(t.Context(), records, atomic); got != last || err != nil {
		t.Fatalf("appending up to %d gave %d, %v", last, got, err)
	}
}

// expect checks that one fetch gives the records from first to last.
func (t *trial) expect(stream broker.Stream, from uint64, count, size int, first, last uint64) {
	t.Helper()
	records, err := stream.Fetch(t.Context(), from, count, size)
	t.must(err)
	if uint64(len(records)) != last+1-first {
		t.Fatalf("a fetch from %d gave %d records, not those from %d to %d", from, len(records), first, last)
	}
	t.must(inOrder(records, first))
}

func inOrder(records []*broker.Record, next uint64) error {
	for _, record := range records {
		if record.Seq != next || record.ID != strconv.FormatUint(next, 10) {
			return fmt.Errorf("record %d came as %d, with the id %q", next, record.Seq, record.ID)
		}
		next++
	}
	return nil
}

func numbersAppends(t *trial) {
	stream, last := t.restart(1, 0), uint64(0)
	t.expect(stream, 1, 10, anySize, 1, 0)
	// The longer ones take several packs, and more than are sent at a time.
	for i, size := range []uint64{1, 1, 2, 2, 70, 70, 1100, 1100} {
		t.add(stream, last+1, last+size, 4000, i%2 == 1)
		t.expect(stream, last+1, 2000, anySize, last+1, last+size)
		last += size
	}
	stream = t.restart(1, last)
	t.add(stream, last+1, last+1, 3, false)
	t.expect(stream, 1, 3000, anySize, 1, last+1)
}

func findsAnyRecord(t *trial) {
	random := rand.New(rand.NewPCG(1, 2))
	stream, trimmed, last := t.open(name), uint64(0), uint64(0)
	look := func() {
		for range 20 {
			from, count := trimmed+1+random.Uint64N(last+1-trimmed), 1+random.Uint64N(50)
			t.expect(stream, from, int(count), anySize, from, min(from+count-1, last))
		}
	}
	for round := range 9 {
		for range 40 {
			count := 1 + random.Uint64N(1<<random.IntN(9))
			t.add(stream, last+1, last+count, random.IntN(20), false)
			last += count
		}
		if trimmed += random.Uint64N(last-trimmed) / 4; round == 4 {
			trimmed = last
		}
		t.must(stream.Trim(t.Context(), trimmed))
		if look(); round%3 == 2 {
			t.broker = t.start()
			stream = t.open(name)
			look()
		}
	}
}

func keepsFields(t *trial) {
	const awkward = " a%20b\r\n\x00\t\x7f\xff=é "
	at := time.Unix(1893456000, 1)
	records := []*broker.Record{
		{},
		{
			ID: awkward, Body: []byte(awkward), Timestamp: at, Priority: 9, CorrelationID: awkward, ReplyTo: awkward,
			ExpiresAt: time.Unix(1<<40, 5), Sender: "listener.a", Dedupe: "queue.a/ids", Due: time.Unix(0, 0), Until: time.Unix(-5, 3),
			Settles: broker.Receipt{Cursor: "topic.a/4 b~", Seq: 1<<53 + 1, Also: "\x01\x80\x02", Size: 7},
			Note: &broker.Note{
				Destination: "topic.a", Subscription: "b", Attempts: 2, Retry: true, Replayed: true, Target: "queue.b/4", Rank: 1,
				Origin:  &api.Origin{File: "é\n", Line: 3, Query: map[string]string{"": " "}},
				Suspect: &broker.Suspect{Handler: "a.hcl:3", Since: at.UTC(), Probes: 1},
				Death:   &broker.Death{Kind: "failed", Cause: "one\r\ntwo", At: at.UTC()},
			},
		},
		{Body: []byte("NATS/1.0 404\r\n\r\n")},
	}
	for _, header := range []api.Header{
		{}, {Name: awkward, Value: awkward}, {Name: "Status", Value: "404"}, {Name: "Nats-Rollup", Value: "all"},
	} {
		records = append(records, &broker.Record{Headers: api.Headers{header}})
	}
	t.roundTrip(records)
}

func keepsLargest(t *trial) {
	m := &api.Message{ID: "1", Headers: api.Headers{{Name: "a"}}}
	m.Headers[0].Value = strings.Repeat("%", broker.MaxHeaderSize-broker.HeaderSize(m))
	record := broker.RecordOf(m)
	record.Note = &broker.Note{
		Origin: &api.Origin{Path: strings.Repeat("a", broker.MaxOrigin-len(`{"path":""}`))},
		Death:  &broker.Death{Cause: strings.Repeat("\x00", broker.MaxCause)},
	}
	t.roundTrip([]*broker.Record{&record, {}})

	record.Body = bytes.Repeat([]byte("x"), broker.MaxBody)
	stream := t.open("large")
	_, err := stream.Append(t.Context(), []*broker.Record{&record}, false)
	t.must(err)
	got, err := stream.Fetch(t.Context(), 1, 10, 1024)
	if t.must(err); len(got) != 1 || !bytes.Equal(got[0].Body, record.Body) {
		t.Fatal("the largest payload did not come back")
	}
}

// roundTrip appends the records singly and then together, and reads both copies
// back after a restart.
func (t *trial) roundTrip(records []*broker.Record) {
	t.Helper()
	stream := t.open(name)
	for _, batch := range append(slices.Collect(slices.Chunk(records, 1)), records) {
		_, err := stream.Append(t.Context(), batch, true)
		t.must(err)
	}
	got, err := t.restart(1, uint64(2*len(records))).Fetch(t.Context(), 1, 1000, anySize)
	if t.must(err); len(got) != 2*len(records) {
		t.Fatalf("%d records of %d came back", len(got), 2*len(records))
	}
	for i, record := range got {
		want := *records[i%len(records)]
		if want.Seq = uint64(i + 1); len(want.Body)+len(record.Body) == 0 {
			want.Body = record.Body
		}
		if !reflect.DeepEqual(*record, want) {
			t.Errorf("got  %.600s\nwant %.600s", fmt.Sprintf("%+v", *record), fmt.Sprintf("%+v", want))
		}
	}
}

func limitsFetches(t *trial) {
	const size = 100_000
	stream := t.open(name)
	t.add(stream, 1, 10, size, false)
	t.expect(stream, 1, 3, anySize, 1, 3)
	t.expect(stream, 4, 10, 2*size+size/2, 4, 5)
	t.expect(stream, 6, 10, 1, 6, 6)
	t.expect(stream, 7, 10, anySize, 7, 10)
	t.expect(stream, 11, 10, anySize, 11, 10)
	t.expect(stream, 4, 1, anySize, 4, 4)
	t.expect(stream, 50, 10, anySize, 11, 10)
}

func servesReaders(t *trial) {
	const readers, appends, each = 4, 10, 20
	stream, done := t.open(name), make(chan error, readers)
	stored := make([]chan uint64, readers)
	for i := range stored {
		stored[i] = make(chan uint64, appends)
		go func() {
			next := uint64(1)
			for last := range stored[i] {
				for next <= last {
					records, err := stream.Fetch(t.Context(), next, 7+i/2, anySize)
					if err == nil && len(records) == 0 {
						err = fmt.Errorf("record %d was appended, and cannot be fetched", next)
					} else if err == nil {
						err = inOrder(records, next)
					}
					if next += uint64(len(records)); err != nil {
						done <- err
						return
					}
				}
			}
			done <- nil
		}()
	}
	for last := uint64(each); last <= appends*each; last += each {
		t.add(stream, last-each+1, last, 10, false)
		for _, reader := range stored {
			reader <- last
		}
	}
	for _, reader := range stored {
		close(reader)
	}
	for range readers {
		t.must(<-done)
	}
}

func trims(t *trial) {
	stream := t.open(name)
	t.add(stream, 1, 1, 1, false)
	t.add(stream, 2, 5, 1, false)
	t.add(stream, 6, 10, 1, false)
	t.must(stream.Trim(t.Context(), 0)) // JetStream would read that as everything.
	t.expect(stream, 1, 2, anySize, 1, 2)
	t.must(stream.Trim(t.Context(), 1))
	t.expect(stream, 1, 1, anySize, 2, 2)
	t.must(stream.Trim(t.Context(), 5))
	t.must(stream.Trim(t.Context(), 3))
	t.expect(stream, 3, 2, anySize, 6, 7) // Where a fetch ended before the trim.
	stream = t.restart(6, 10)
	t.expect(stream, 1, 10, anySize, 6, 10)
	t.must(stream.Trim(t.Context(), 10))
	t.expect(stream, 1, 10, anySize, 11, 10)
	stream = t.restart(11, 10)
	t.add(stream, 11, 12, 1, true)
	t.expect(stream, 1, 10, anySize, 11, 12)
}

func (t *trial) expectStreams(want ...string) {
	t.Helper()
	got, err := t.broker.Streams(t.Context())
	if t.must(err); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the streams are %q, not %q", got, want)
	}
}

func keepsNames(t *trial) {
	names := []string{name, "queue.orders.4", "queue/orders/4", "queue_orders-4", "queue", "topic." + strings.Repeat("N", 120) + "/aside/for." + strings.Repeat("s", 100)}
	t.must(t.broker.Room())
	t.expectStreams()
	for i, name := range names {
		t.add(t.open(name), 1, uint64(i+1), 1, false)
	}
	t.restart(1, 1)
	t.expectStreams(names...)
	t.must(t.broker.Delete(t.Context(), name))
	t.must(t.broker.Delete(t.Context(), name))
	t.expectStreams(names[1:]...)
	t.restart(1, 0)
	for i, name := range names[1:] {
		t.expect(t.open(name), 1, 10, anySize, 1, uint64(i+2))
	}
}

// Volatile is the part of the suite for a broker that has volatile streams.
func Volatile(test *testing.T, setUp func(*testing.T) (start func() broker.Broker)) {
	start := setUp(test)
	t := &trial{T: test, start: start, broker: start()}
	stream, err := t.broker.Open(t.Context(), name, true)
	t.must(err)
	t.add(stream, 1, 5, 1, true)
	t.add(stream, 6, 20, 1, true)
	t.must(stream.Trim(t.Context(), 5))
	t.expect(stream, 1, 20, anySize, 6, 20)
	t.expectStreams(name)
	t.broker = t.start()
	t.expectStreams()
}
