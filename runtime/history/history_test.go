package history

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/control"
)

func TestKeepsFiveMinutesOfTheBlocksThatExist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorder Recorder
		var n int64
		go recorder.Run(t.Context(), func(context.Context) (control.Status, error) {
			n++
			status := control.Status{Queues: map[string]control.DestinationStatus{"orders": {Sent: n, Depth: 7}}}
			if n <= 98 {
				status.Sources = map[string]control.OwnerStatus{"old": {}}
			} else {
				status.Listeners = map[string]control.OwnerStatus{"new": {Processed: n, Failures: 1, InFlight: 1, Retrying: 2, Blocked: 3, DeadLetters: 4}}
			}
			return status, nil
		})
		time.Sleep(70*every + time.Second)
		early := recorder.History().Series["queue.orders"].Count
		copied := slices.Clone(early)
		time.Sleep(30 * every)

		history := recorder.History()
		if span := history.Times[len(history.Times)-1].Sub(history.Times[0]); span != 5*time.Minute {
			t.Errorf("the samples span %s", span)
		}
		if orders := history.Series["queue.orders"]; len(orders.Count) != len(history.Times) || orders.Count[0] != 40 || orders.Depth[0] != 7 {
			t.Errorf("queue.orders: %+v", orders)
		}
		added := history.Series["listener.new"]
		if got := slices.Concat(added.Count, added.Failures, added.Depth, added.DeadLetters); !slices.Equal(got, []int64{99, 100, 1, 1, 6, 6, 4, 4}) {
			t.Errorf("listener.new: %+v", added)
		}
		if len(history.Series) != 2 {
			t.Errorf("a block that is gone is still there: %v", history.Series)
		}
		if !slices.Equal(early, copied) {
			t.Error("later samples changed an earlier answer")
		}
	})
}
