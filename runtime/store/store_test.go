package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/brokertest"
	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, b broker.Broker) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), b)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func add(t *testing.T, log *store.Log, ids ...string) {
	t.Helper()
	for _, id := range ids {
		must(t, log.Append(&broker.Record{ID: id}).Wait())
	}
}

func pending(t *testing.T, cursor *store.Cursor) (all []*broker.Record) {
	t.Helper()
	for records, err := range cursor.Scan(t.Context(), store.All()) {
		must(t, err)
		all = append(all, records...)
	}
	return all
}

func expectPending(t *testing.T, cursor *store.Cursor, want ...string) {
	t.Helper()
	var ids []string
	for _, record := range pending(t, cursor) {
		ids = append(ids, record.ID)
	}
	if !slices.Equal(ids, want) {
		t.Fatalf("the cursor %q has %q pending, not %q", cursor.Name(), ids, want)
	}
}

// stored counts the records that a stream takes up room for.
func stored(t *testing.T, disk *memory.Broker, name string) int {
	t.Helper()
	stream, err := disk.Restarted().Open(t.Context(), name, false)
	must(t, err)
	first, last := stream.Bounds()
	return int(last + 1 - first)
}

func TestALogIsTrimmedToItsSlowestCursor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memory.New()
		s := open(t, disk)
		log := s.Log("topic")
		fast, slow := log.Cursor("fast", true), log.Cursor("slow", true)
		add(t, log, "a", "b", "c", "d")
		late := log.Cursor("late", false)
		add(t, log, "e")
		expectPending(t, late, "e")
		expectStored := func(want int) {
			t.Helper()
			if time.Sleep(time.Minute); stored(t, disk, "topic") != want {
				t.Fatalf("%d records are stored, not %d", stored(t, disk, "topic"), want)
			}
		}
		records := pending(t, fast)
		s.Ack(fast.Claim(nil, records...)...)
		s.Ack(slow.Claim(nil, records[0], records[2])...)
		expectStored(4)

		after := open(t, disk.Restarted()).Log("topic")
		if cursors := after.Cursors(); len(cursors) != 2 {
			t.Fatalf("%d cursors outlived a crash, and 2 are durable", len(cursors))
		}
		expectPending(t, after.Cursor("fast", true))
		expectPending(t, after.Cursor("slow", true), "b", "d", "e")

		slow.Remove()
		expectStored(1)
	})
}

func TestWhatMayHaveBeenDeliveredIsMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memory.New()
		s := open(t, disk)
		cursor := s.Log("queue").Only()
		add(t, cursor.Log(), "a", "b")
		first := pending(t, cursor)[0]
		if len(cursor.Claim(nil, first)) != 1 || len(cursor.Claim(nil, first)) != 0 {
			t.Fatal("a record must be claimed once")
		}
		crashed := disk.Restarted()
		must(t, s.Close())
		for after, want := range map[*memory.Broker][]bool{crashed: {true, true}, disk: {true, false}} {
			cursor := open(t, after).Log("queue").Only()
			claims := cursor.Claim(nil, pending(t, cursor)...)
			if got := []bool{claims[0].Redelivered, claims[1].Redelivered}; !slices.Equal(got, want) {
				t.Errorf("redelivered is %v, not %v", got, want)
			}
		}
	})
}

func TestATableForgetsAfterItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memory.New()
		load := func() (*store.Store, *store.Table) {
			disk = disk.Restarted()
			s := open(t, disk)
			table, err := s.Table(t.Context(), "ids", time.Hour)
			must(t, err)
			return s, table
		}
		s, table := load()
		if !table.Reserve("a", time.Now()) || table.Reserve("a", time.Now()) {
			t.Fatal("an id must be reserved once")
		}
		cursor, record := s.Log("queue").Only(), &broker.Record{ID: "a", Dedupe: table.Name()}
		must(t, cursor.Log().Append(record).Wait())
		must(t, table.Await("a"))
		s.Ack(cursor.Claim(nil, record)...)
		time.Sleep(59 * time.Minute)

		_, table = load()
		if table.Expire(time.Now()); stored(t, disk, "queue") != 0 || table.Reserve("a", time.Now()) {
			t.Fatal("the id must outlive its record, and a crash")
		}
		time.Sleep(2 * time.Minute)
		table.Expire(time.Now())
		if time.Sleep(time.Minute); stored(t, disk, "ids") != 0 || !table.Reserve("a", time.Now()) {
			t.Fatal("the id must be forgotten, on disk too")
		}
	})
}

func TestOldCheckpointsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memory.New()
		s := open(t, disk)
		s.Put("kept", []byte("1"))
		s.Put("removed", []byte("1"))
		must(t, s.Sync())
		s.Put("removed", nil)
		var value []byte
		const rounds = 40
		for i := range rounds {
			value = bytes.Repeat([]byte{byte(i)}, 64<<10)
			s.Put("large", value)
			must(t, s.Sync())
		}
		after := open(t, disk.Restarted())
		if string(after.Get("kept")) != "1" || after.Get("removed") != nil || !bytes.Equal(after.Get("large"), value) {
			t.Errorf("the values are wrong; the keys are %q", after.Keys(""))
		}
		if n := stored(t, disk, "flowd.state"); n == 0 || n > rounds/2 {
			t.Errorf("%d checkpoints are stored", n)
		}
	})
}

// The deleted log's record is all that says that another has moved.
func TestALogIsDeletedWhollyOrNotAtAll(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			disk := memory.New()
			s := open(t, disk)
			from, to := s.Log("from").Only(), s.Log("to").Only()
			add(t, from.Log(), "a")
			must(t, to.Log().Append(from.Claim(nil, pending(t, from)...)[0].Moved()).Wait())

			disk = disk.Restarted()
			s, err := store.Open(t.Context(), brokertest.Crash(disk, rand.New(rand.NewPCG(seed, 0)), 10))
			if err == nil {
				err = s.Delete([]*store.Log{s.Log("to")})
				_ = s.Close() // It may be the write that crashes.
			}
			if err != nil && !errors.Is(err, brokertest.ErrCrashed) {
				t.Fatal(err)
			}
			s = open(t, disk.Restarted())
			expectPending(t, s.Log("from").Only())
			if left := s.Existing("to"); left != nil && err == nil {
				t.Fatalf("seed %d: the log is still there", seed)
			} else if left != nil {
				expectPending(t, left.Only(), "a")
			}
		})
	}
}

func TestADeletedLogLeavesItsShareOfTheCacheToOthers(t *testing.T) {
	s := open(t, memory.New())
	for i := range 5 {
		log, record := s.Log(fmt.Sprint("log", i)), &broker.Record{Body: make([]byte, 7<<20)}
		unwatch := log.Watch(make(chan struct{}, 1))
		must(t, log.Append(record).Wait())
		if pending(t, log.Only())[0] != record {
			t.Fatalf("after %d logs were deleted, a new record is read from the broker", i)
		}
		must(t, s.Sync())
		unwatch()
		must(t, s.Delete([]*store.Log{log}))
	}
}

func TestDamageIsNotPassedOver(t *testing.T) {
	for _, name := range []string{"queue", "flowd.state"} {
		disk := memory.New()
		s := open(t, disk)
		add(t, s.Log("queue").Only().Log(), "a")
		must(t, errors.Join(s.Close(), disk.Delete(t.Context(), name)))
		if _, err := store.Open(t.Context(), disk); !strings.Contains(fmt.Sprint(err), "the store is damaged") {
			t.Errorf("without %s, Open gave %v", name, err)
		}
	}
}

func TestASecondWriterFailsTheStore(t *testing.T) {
	disk := memory.New()
	s := open(t, disk)
	add(t, s.Log("queue"), "a")
	stream, err := disk.Open(t.Context(), "queue", false)
	must(t, err)
	_, err = stream.Append(t.Context(), []*broker.Record{{}}, false)
	must(t, err)
	if err := s.Log("queue").Append(&broker.Record{}).Wait(); !strings.Contains(fmt.Sprint(err), "something else writes") {
		t.Fatalf("the append gave %v", err)
	}
	if <-s.Failed(); s.Log("other").Append(&broker.Record{}).Wait() == nil || s.Sync() == nil {
		t.Error("a failed store took more")
	}
}
