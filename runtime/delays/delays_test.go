package delays_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/brokertest"
	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/delays"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// waiting is lanes that move what is due to a log, stamped with when it came.
type waiting struct {
	*testing.T
	store *store.Store
	lanes *delays.Lanes
	out   *store.Cursor
	stop  func()
}

func start(t *testing.T, b broker.Broker) (*waiting, error) {
	s, err := store.Open(t.Context(), b)
	if err != nil {
		return nil, err
	}
	clock := wheel.NewVirtual()
	w := &waiting{T: t, store: s, lanes: delays.Open(s, clock, "queue/delayed"), out: s.Log("out").Only()}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		w.lanes.Run(ctx, func(claims []store.Claim) {
			records := make([]*broker.Record, len(claims))
			for i, claim := range claims {
				records[i] = claim.Moved()
				records[i].Timestamp = time.Now()
			}
			_ = w.out.Log().Append(records...).Wait() // After a crash they wait on.
		})
	})
	w.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		clock.Close()
		_ = s.Close()
	})
	t.Cleanup(w.stop)
	return w, nil
}

func mustStart(t *testing.T, b broker.Broker) *waiting {
	t.Helper()
	w, err := start(t, b)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// put delays a message by each wait, with ids counted from first.
func (w *waiting) put(first int, waits ...time.Duration) {
	w.Helper()
	records := make([]*broker.Record, len(waits))
	for i, wait := range waits {
		records[i] = &broker.Record{ID: strconv.Itoa(first + i), Due: time.Now().Add(wait)}
	}
	if err := w.lanes.Put(records).Wait(); err != nil {
		w.Fatal(err)
	}
}

// delivered checks that each of count messages came once and not early, and
// returns them as they came.
func (w *waiting) delivered(count int) (all []*broker.Record) {
	w.Helper()
	synctest.Wait()
	seen := map[string]bool{}
	for records, err := range w.out.Scan(w.Context(), store.All()) {
		if all = append(all, records...); err != nil {
			w.Fatal(err)
		}
	}
	for _, record := range all {
		if seen[record.ID] || record.Timestamp.Before(record.Due) {
			w.Fatalf("message %s came twice, or %s early", record.ID, record.Due.Sub(record.Timestamp))
		}
		seen[record.ID] = true
	}
	if left := w.store.Backlog(w.lanes.Cursors()...).Messages; len(all) != count || left > 0 || !w.lanes.Resting() {
		w.Fatalf("%d messages of %d came, and %d wait", len(all), count, left)
	}
	return all
}

func (w *waiting) expectInOrder(count int) {
	w.Helper()
	for i, record := range w.delivered(count) {
		if record.ID != strconv.Itoa(i) {
			w.Fatalf("message %s came in place %d", record.ID, i)
		}
	}
}

// randomWaits are spread over every lane, up to longest.
func randomWaits(random *rand.Rand, count int, longest time.Duration) (waits []time.Duration) {
	for range count {
		waits = append(waits, time.Duration(random.Int64N(int64(longest)>>random.IntN(26))))
	}
	return waits
}

func TestMessagesComeOnTime(t *testing.T) {
	const longest, slack = 30 * 24 * time.Hour, 20 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		w, random := mustStart(t, memory.New()), rand.New(rand.NewPCG(1, 0))
		for round := range 5 {
			w.put(round*40, randomWaits(random, 40, longest)...)
			time.Sleep(randomWaits(random, 1, longest)[0])
		}
		w.put(200, 0, 128*time.Millisecond, 256*time.Millisecond-1, 2*time.Second)
		time.Sleep(longest + slack)
		for _, record := range w.delivered(204) {
			if late := record.Timestamp.Sub(record.Due); late > slack {
				t.Errorf("message %s came %s late", record.ID, late)
			}
		}
	})
}

func TestEqualDelaysKeepTheirOrder(t *testing.T) {
	for _, wait := range []time.Duration{50 * time.Millisecond, 3 * time.Second, time.Hour} {
		// Time away starts when the first message has waited for a third, or nine tenths.
		for _, away := range []struct{ after, length time.Duration }{{}, {wait / 3, wait / 3}, {wait / 3, 2 * wait}, {wait * 9 / 10, 2 * wait}} {
			t.Run(fmt.Sprint(wait, away), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := memory.New()
					w := mustStart(t, disk)
					for n := 0; n < 100; n += 5 {
						w.put(n, slices.Repeat([]time.Duration{wait}, 5)...)
						time.Sleep(away.after / 20)
					}
					if away.length > 0 {
						w.stop()
						time.Sleep(away.length)
						w = mustStart(t, disk.Restarted())
					}
					time.Sleep(2 * wait)
					w.expectInOrder(100)
				})
			})
		}
	}
}

func TestMessagesComeOnceThroughCrashes(t *testing.T) {
	const longest, count = 24 * time.Hour, 40
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk, random := memory.New(), rand.New(rand.NewPCG(seed, 0))
				w := mustStart(t, disk)
				w.put(0, randomWaits(random, count, longest)...)
				w.stop()
				for range 15 {
					disk = disk.Restarted()
					if w, err := start(t, brokertest.Crash(disk, random, 70)); err == nil {
						select {
						case <-w.store.Failed():
						case <-time.After(longest):
						}
						w.stop()
					} else if !errors.Is(err, brokertest.ErrCrashed) {
						t.Fatal(err)
					}
					time.Sleep(randomWaits(random, 1, longest/10)[0])
				}
				w = mustStart(t, disk.Restarted())
				time.Sleep(longest + time.Second)
				w.delivered(count)
			})
		})
	}
}
