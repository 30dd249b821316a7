// Package throttle is the throttle handler, which holds messages to a rate.
package throttle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/flowd/flowd/plugins/api"
)

type settings struct {
	Rate    string `json:"rate" flowd:"required,fixed" doc:"How many messages may pass in how long: 10/s, 600/m, 1000/h, 5/10s. They are spaced evenly."`
	Key     string `json:"key" doc:"Each value of this has the rate to itself."`
	Burst   int    `json:"burst" min:"1" flowd:"fixed" doc:"How many may pass at once after a quiet time. The default is 1, or what the rate allows in 10 ms if that is more."`
	MaxKeys int    `json:"max_keys" default:"100000" min:"1" max:"10000000" flowd:"fixed" doc:"The most keys that are being held to the rate at one time. A further key waits for room."`
}

// Check reads the rate.
func (s *settings) Check() error {
	_, err := parseRate(s.Rate)
	return err
}

var periods = map[string]string{"sec": "s", "second": "s", "min": "m", "minute": "m", "hour": "h", "day": "d"}

// parseRate returns messages a second.
func parseRate(text string) (float64, error) {
	amount, per, _ := strings.Cut(text, "/")
	per = strings.ToLower(strings.TrimSpace(per))
	per = cmp.Or(periods[per], per)
	if !strings.ContainsAny(per, "0123456789") {
		per = "1" + per
	}
	count, badCount := strconv.ParseFloat(strings.TrimSpace(amount), 64)
	period, badPeriod := api.ParseDuration(per)
	// The bounds keep every wait within what a Duration holds, and shut out NaN.
	if perSecond := count / period.Seconds(); badCount == nil && badPeriod == nil && perSecond >= 1e-8 && perSecond <= 1e9 {
		return perSecond, nil
	}
	return 0, api.Invalid("rate", "%q is not a rate such as \"10/s\", \"600/m\" or \"5/10s\"", text)
}

// Type returns the throttle handler.
func Type() api.HandlerType {
	return api.HandlerOf(api.Spec{
		Name: "throttle",
		Doc: "Holds messages to a rate, by making them wait. The rate is shared by all of an owner's workers, and starts " +
			"afresh when the owner does. A wait longer than the handler's `timeout` makes the container back off " +
			"(an HTTP caller gets 503 and Retry-After); waiting never spends an attempt.",
	}, start)
}

type throttle struct {
	rate    rate.Limit
	burst   int
	maxKeys int
	seed    maphash.Seed

	mu sync.Mutex
	// keys holds hashes, so that a long key costs no more than a short one.
	keys *simplelru.LRU[uint64, *rate.Limiter]
}

// timerSlack is how late a timer may fire. The default burst makes up for it,
// or high rates would not be reached.
const timerSlack = 10 * time.Millisecond

func start(_ context.Context, _ api.Env, s *settings) (*throttle, error) {
	perSecond, err := parseRate(s.Rate)
	if err != nil {
		return nil, err
	}
	t := &throttle{rate: rate.Limit(perSecond), maxKeys: s.MaxKeys, seed: maphash.MakeSeed()}
	t.burst = cmp.Or(s.Burst, max(1, int(perSecond*timerSlack.Seconds())))
	t.keys, err = simplelru.NewLRU[uint64, *rate.Limiter](s.MaxKeys, nil)
	return t, err
}

// Process fails only as Unavailable, the one kind that spends no attempt.
func (t *throttle) Process(ctx context.Context, s *settings, _ *api.Message) error {
	key := maphash.String(t.seed, s.Key)
	for {
		patience := time.Duration(math.MaxInt64)
		if deadline, ok := ctx.Deadline(); ok {
			patience = max(0, time.Until(deadline)/10*9) // A wait must not end as the time-out strikes.
		}
		turn, wait := t.reserve(key, patience)
		if wait > patience {
			return api.Unavailability(fmt.Errorf("held to %s; the next turn is in %s", s.Rate, wait.Round(time.Millisecond)), wait)
		}
		if wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				if turn != nil {
					turn.Cancel()
				}
				return api.Unavailability(errors.New("stopped while waiting for its turn"), 0)
			}
		}
		if turn != nil {
			return nil
		}
	}
}

// reserve takes key's next turn, unless that is further off than patience or
// the table has no room. In each case it says how long to wait.
func (t *throttle) reserve(key uint64, patience time.Duration) (*rate.Reservation, time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	limiter, known := t.keys.Peek(key)
	if !known {
		if wait := t.makeRoom(now); wait > 0 {
			return nil, wait
		}
		limiter = rate.NewLimiter(t.rate, t.burst)
	}
	if wait := t.until(limiter, 1, now); wait > patience {
		return nil, wait
	}
	t.keys.Add(key, limiter)
	turn := limiter.ReserveN(now, 1)
	return turn, min(turn.DelayFrom(now), patience)
}

// makeRoom forgets a few of the oldest keys, but none that could then beat the
// rate. If the table stays full, it says for how long.
func (t *throttle) makeRoom(now time.Time) time.Duration {
	for range 2 {
		_, oldest, ok := t.keys.GetOldest()
		if !ok {
			break
		}
		if wait := t.until(oldest, t.burst, now); wait == 0 {
			t.keys.RemoveOldest()
		} else if t.keys.Len() >= t.maxKeys {
			return wait
		}
	}
	return 0
}

// until says how long it is before limiter has that many turns in hand.
func (t *throttle) until(limiter *rate.Limiter, turns int, now time.Time) time.Duration {
	return time.Duration(max(0, float64(turns)-limiter.TokensAt(now)) / float64(t.rate) * float64(time.Second))
}
