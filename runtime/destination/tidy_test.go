package destination

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

func TestHousekeepingThatRestsExpiresAMessageOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		s, err := store.Open(t.Context(), memory.New())
		must(err)
		defer s.Close()
		w := wheel.NewVirtual()
		defer w.Close()
		set, err := Open(t.Context(), s, w, 1<<10)
		must(err)
		defer set.Close()
		listing, err := set.List(t.Context(), []*model.Destination{{Ref: "queue.q", Persistent: true, DedupeWindow: time.Hour}})
		must(err)
		set.Adopt(listing)
		set.Start()

		for i, ttl := range []time.Duration{time.Millisecond, time.Second, time.Minute} {
			time.Sleep(2 * time.Second)
			send, err := set.All()[0].Prepare(new(broker.Record), &api.Message{ID: NewID(), Priority: api.DefaultPriority}, Options{TTL: ttl}, time.Now())
			must(err)
			_, commits, err := set.Poster("").Post([]Parcel{{Sends: []Send{send}}})
			must(err)
			must(commits.Wait())
			time.Sleep(ttl + set.tidyEvery)
			if synctest.Wait(); set.Expired() != int64(i+1) {
				t.Fatalf("a message with a ttl of %s had not expired a round after it", ttl)
			}
		}
	})
}
