package throttle

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

type given = handlertest.Settings

func TestPace(t *testing.T) {
	for name, c := range map[string]struct {
		settings given
		keys     string
		want     string
	}{
		"even":         {given{"rate": "10/s"}, "aaaa", "[0s 100ms 200ms 300ms]"},
		"burst":        {given{"rate": "60 / minute", "burst": 3}, "aaaaa", "[0s 0s 0s 1s 2s]"},
		"a high rate":  {given{"rate": "200/s"}, "aaaa", "[0s 0s 5ms 10ms]"},
		"keys":         {given{"rate": "5/10s"}, "abab", "[0s 0s 2s 2s]"},
		"a full table": {given{"rate": "1/h", "max_keys": 2}, "abcac", "[0s 0s 1h0m0s 1h0m0s 2h0m0s]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler, began := handlertest.Start(t, Type(), c.settings, "key"), time.Now()
				var passed []time.Duration
				for _, key := range c.keys {
					if _, err := handler.Run(t.Context(), "", string(key)); err != nil {
						t.Fatal(err)
					}
					passed = append(passed, time.Since(began).Round(time.Millisecond))
				}
				if fmt.Sprint(passed) != c.want {
					t.Errorf("passed at %v, want %s", passed, c.want)
				}
			})
		})
	}
}

func TestWaitingIsNeverTheMessagesFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, began := handlertest.Start(t, Type(), given{"rate": "1/s"}), time.Now()
		var workers sync.WaitGroup
		for range 100 {
			workers.Go(func() {
				for {
					ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
					_, err := handler.Run(ctx, "")
					cancel()
					kind, wait := api.Classify(err)
					if err == nil {
						return
					} else if kind != api.Unavailable || wait <= 0 {
						t.Errorf("%v is %s, with a wait of %s", err, kind, wait)
						return
					}
					time.Sleep(wait)
				}
			})
		}
		workers.Wait()
		if took := time.Since(began).Round(time.Millisecond); took != 99*time.Second {
			t.Errorf("100 messages took %s", took)
		}

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		_, err := handler.Run(ctx, "")
		handlertest.WantFailure(t, err, api.Unavailable, "stopped")
	})
}

func TestIdleKeysAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, _ := start(t.Context(), api.Env{}, &settings{Rate: "1/s", MaxKeys: 1000})
		for key := range uint64(500) {
			limits.reserve(key, 0)
			time.Sleep(100 * time.Millisecond)
		}
		if limits.keys.Len() > 11 {
			t.Errorf("%d keys are held", limits.keys.Len())
		}
	})
}

func TestBadRates(t *testing.T) {
	for _, text := range []string{"", "10", "10/", "0/s", "-1/s", "NaN/s", "1/0s", "ten/s", "1/week"} {
		handlertest.WantError(t, (&settings{Rate: text}).Check(), "is not a rate")
	}
}

func FuzzRate(f *testing.F) {
	f.Add("0.5/10s")
	f.Fuzz(func(t *testing.T, text string) {
		if perSecond, err := parseRate(text); err == nil && time.Duration(float64(time.Second)/perSecond) <= 0 {
			t.Errorf("%q has no interval", text)
		}
	})
}
