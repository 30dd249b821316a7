package trigger

import (
	"errors"
	"testing"
	"time"
)

const (
	hours  = "15"
	minute = time.Minute
	hour   = time.Hour
	year   = 365 * 24 * hour
)

func TestCronMessage(t *testing.T) {
	inBubble(t, "zone", func(t *testing.T, r *rig) {
		trigger := r.make(r.cron, cronConfig{Schedule: "30 2 * * *", Timezone: "Europe/Berlin"})
		r.runFor(trigger, 90*minute-1)
		r.expect(time.RFC3339, "")
		r.runFor(trigger, time.Millisecond)
		r.expect(time.RFC3339, "2000-01-01T01:30:00Z")
		if m := r.done[0]; m.ID != "trigger.job@2000-01-01T01:30:00Z" || string(m.Body) != `{"scheduled":"2000-01-01T02:30:00+01:00"}` {
			t.Errorf("got id %s and body %s", m.ID, m.Body)
		}
		if trigger.Finite() {
			t.Error("a cron trigger has no end")
		}
	})
	inBubble(t, "@reboot fires once a process", func(_ *testing.T, r *rig) {
		r.runFor(r.newCron("@reboot", "once", "skip"), hour)
		time.Sleep(hour)
		r.runFor(r.newCron("@reboot", "once", "skip"), hour)
		r.cron = Cron(r.wheel)
		time.Sleep(hour)
		r.runFor(r.newCron("@reboot", "once", "skip"), hour)
		r.expect(hours, "00 02")
	})
}

func TestMissed(t *testing.T) {
	for missed, want := range map[string]string{"skip": "01 05", "once": "01 04 05", "all": "01 02 03 04 05"} {
		inBubble(t, missed+" while down", func(_ *testing.T, r *rig) {
			r.runFor(r.newCron("@hourly", missed, "skip"), 90*minute)
			time.Sleep(3 * hour)
			r.runFor(r.newCron("0  * * * *", missed, "skip"), 10*minute)
			r.runFor(r.newCron("@hourly", missed, "skip"), 30*minute)
			r.expect(hours, want)
		})
		inBubble(t, missed+" in a jump", func(_ *testing.T, r *rig) {
			r.jumpAfter(90*minute, 3*hour)
			r.runFor(r.newCron("@hourly", missed, "skip"), 130*minute)
			r.expect(hours, want)
		})
	}
	inBubble(t, "before the first firing", func(_ *testing.T, r *rig) {
		r.runFor(r.newCron("@hourly", "once", "skip"), minute)
		time.Sleep(hour)
		r.runFor(r.newCron("@hourly", "once", "skip"), minute)
		r.expect(hours, "01")
	})
	inBubble(t, "a changed schedule", func(_ *testing.T, r *rig) {
		r.runFor(r.newCron("@yearly", "all", "skip"), minute)
		time.Sleep(5 * hour)
		r.runFor(r.newCron("* * * * *", "all", "skip"), 90*time.Second)
		r.expect("15:04", "05:02")
	})
	inBubble(t, "all is capped", func(t *testing.T, r *rig) {
		r.untilIdle = true
		r.runFor(r.newCron("* * * * * *", "all", "skip"), hour)
		r.skew.Store(int64(20 * year))
		r.runFor(r.newCron("* * * * * *", "all", "skip"), hour)
		if len(r.done) != maxWaiting || !r.done[maxWaiting-1].Timestamp.Equal(r.wheel.Now()) {
			t.Errorf("made up for %d firings", len(r.done))
		}
		r.expectLog("only the latest are made up for")
	})
	for _, overlap := range []string{"skip", "queue"} {
		inBubble(t, "all leaves no gap under "+overlap, func(_ *testing.T, r *rig) {
			r.runFor(r.newCron("@hourly", "all", overlap), minute)
			time.Sleep(3*hour + 50*minute)
			r.work = 10 * minute
			r.runFor(r.newCron("@hourly", "all", overlap), 90*minute)
			r.expect(hours, "01 02 03 04 05")
		})
	}
	inBubble(t, "until idle", func(t *testing.T, r *rig) {
		r.untilIdle, r.work = true, hour
		r.runFor(r.newCron("@hourly", "all", "allow"), year)
		time.Sleep(150 * minute)
		trigger := r.newCron("@hourly", "all", "allow")
		r.runFor(trigger, year)
		r.expect(hours, "01 02")
		if !trigger.Finite() || r.busiest != 1 || time.Now().UTC().Format("2006 15:04") != "2000 04:30" {
			t.Errorf("ended at %s, with %d at once", time.Now(), r.busiest)
		}
	})
}

func TestOverlap(t *testing.T) {
	for _, c := range []struct {
		overlap, want string
		busiest       int
	}{{"skip", "01 04", 1}, {"queue", "01 02", 1}, {"allow", "01 02 03 04", 3}} {
		inBubble(t, c.overlap, func(t *testing.T, r *rig) {
			r.work = 140 * minute
			r.runFor(r.newCron("@hourly", "once", c.overlap), 390*minute)
			r.expect(hours, c.want)
			if r.busiest != c.busiest {
				t.Errorf("%d ran at once", r.busiest)
			}
		})
	}
	inBubble(t, "is capped", func(t *testing.T, r *rig) {
		r.work = year
		r.runFor(r.newCron("* * * * * *", "once", "allow"), (maxRunning+maxWaiting+2)*time.Second)
		if r.busiest != maxRunning {
			t.Errorf("%d ran at once", r.busiest)
		}
		r.expectLog("the oldest are dropped")
	})
}

func TestStopsAndFaults(t *testing.T) {
	for _, overlap := range []string{"queue", "allow"} {
		for name, stubborn := range map[string]bool{"finishes": true, "is cut short": false} {
			inBubble(t, "a stop under "+overlap+" while work "+name, func(_ *testing.T, r *rig) {
				r.work, r.stubborn = 140*minute, stubborn
				r.runFor(r.newCron("0 1-3 * * *", "skip", overlap), 190*minute)
				r.work = 0
				r.runFor(r.newCron("0 1-3 * * *", "skip", overlap), hour)
				r.expect(hours, "01 02 03")
			})
		}
	}
	inBubble(t, "a crash repeats the id", func(t *testing.T, r *rig) {
		var atCrash []byte
		time.AfterFunc(65*minute, func() { r.locked(func() { atCrash = r.position }) })
		r.work = 10 * minute
		r.runFor(r.newCron("@hourly", "skip", "skip"), 80*minute)
		r.locked(func() { r.position = atCrash })
		r.runFor(r.newCron("@hourly", "skip", "skip"), 20*minute)
		if len(r.done) != 2 || r.done[0].ID != r.done[1].ID {
			t.Errorf("got %v", r.done)
		}
	})
	for _, fault := range []string{"emit", "save"} {
		inBubble(t, "a failed "+fault, func(t *testing.T, r *rig) {
			trigger, broken := r.newCron("@hourly", "skip", "skip"), errors.New("disk full")
			r.runFor(trigger, minute)
			*map[string]*error{"emit": &r.emitErr, "save": &r.saveErr}[fault] = broken
			if err := trigger.Run(t.Context(), r); !errors.Is(err, broken) {
				t.Fatalf("Run = %v", err)
			}
			r.emitErr, r.saveErr = nil, nil
			r.runFor(trigger, 70*minute)
			r.expect(hours, "01 02")
		})
	}
	inBubble(t, "an unreadable position", func(t *testing.T, r *rig) {
		r.position = []byte("?")
		if err := r.newCron("@hourly", "once", "skip").Run(t.Context(), r); err == nil {
			t.Error("no error")
		}
	})
}

func TestClockJumps(t *testing.T) {
	inBubble(t, "a short one loses nothing", func(_ *testing.T, r *rig) {
		r.jumpAfter(15*time.Second, 30*time.Second)
		r.runFor(r.newCron("*/10 * * * * *", "skip", "skip"), 25*time.Second)
		r.expect("05", "10 20 30 40 50")
	})
	inBubble(t, "back repeats nothing, across a restart", func(_ *testing.T, r *rig) {
		r.jumpAfter(150*minute, -2*hour)
		r.runFor(r.newCron("@hourly", "all", "skip"), 190*minute)
		r.runFor(r.newCron("@hourly", "all", "skip"), 2*hour)
		r.expect(hours, "01 02 03")
		r.expectLog("the clock went back")
	})
	inBubble(t, "years ahead and corrected", func(_ *testing.T, r *rig) {
		r.jumpAfter(90*minute, 50*year)
		r.jumpAfter(100*minute, -50*year)
		r.runFor(r.newCron("@hourly", "once", "skip"), 190*minute)
		r.expect("2006/15", "2000/01 2049/01 2000/02 2000/03")
	})
	inBubble(t, "years back and corrected", func(_ *testing.T, r *rig) {
		r.jumpAfter(90*minute, -20*year)
		r.jumpAfter(100*minute, 20*year)
		r.runFor(r.newCron("@hourly", "all", "skip"), 130*minute)
		r.expect("2006/15", "2000/01 2000/02")
	})
}
