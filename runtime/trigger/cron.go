package trigger

import (
	"context"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/wheel"
)

// The values of missed and overlap.
const (
	missedSkip   = "skip"
	missedAll    = "all"
	overlapSkip  = "skip"
	overlapAllow = "allow"
)

type cronConfig struct {
	Schedule string `json:"schedule" flowd:"required" doc:"When it fires: 5 fields as in a crontab, 6 with seconds first, or @daily and the like."`
	Timezone string `json:"timezone" default:"UTC" doc:"The IANA time zone that the schedule is read in, such as \"Europe/Berlin\"."`
	Missed   string `json:"missed" default:"once" enum:"once,skip,all" doc:"Which of the firings that came due while it was not running are made up for: the latest, none, or all of them in order, up to the latest 1000."`
	Overlap  string `json:"overlap" default:"skip" enum:"skip,queue,allow" doc:"What a firing does while an earlier one still runs: it is dropped, waits its turn, or runs beside it."`
}

func (c *cronConfig) Check() error {
	_, err := ParseSchedule(c.Schedule, c.Timezone)
	return err
}

// Overlaps says whether a trigger's config lets its firings run side by side.
func Overlaps(config api.Config) bool {
	settings, err := api.Decode[cronConfig](config)
	return err == nil && settings.Overlap == overlapAllow
}

// Cron returns the trigger type that fires on a cron schedule.
func Cron(w *wheel.Wheel) source.Type {
	booted := new(sync.Map)
	return source.TypeOf(api.Spec{
		Name: "cron",
		Doc: "Runs its chain on a cron schedule, and remembers its place across restarts. `msg.timestamp` is the scheduled time. " +
			"The payload is a JSON object whose `scheduled` is that time in the trigger's zone.",
	}, func(env source.Env, settings *cronConfig) (source.Source, error) {
		schedule, err := ParseSchedule(settings.Schedule, settings.Timezone)
		if err != nil {
			return nil, err
		}
		if schedule.atStart {
			return &bootTrigger{owner: env.Owner, due: w.Now().In(schedule.zone), booted: booted}, nil
		}
		return &cronTrigger{cronConfig: *settings, schedule: schedule, env: env, wheel: w}, nil
	})
}

// bootTrigger is @reboot. As in a crontab, a reload does not fire it again.
type bootTrigger struct {
	owner  string
	due    time.Time
	booted *sync.Map // the owners that have fired in this process
}

func (b *bootTrigger) Finite() bool { return true }
func (b *bootTrigger) Close() error { return nil }

func (b *bootTrigger) Run(ctx context.Context, inlet source.Inlet) error {
	if _, fired := b.booted.Load(b.owner); fired {
		return nil
	}
	safe, err := inlet.Emit(ctx, []*api.Message{Firing(b.owner, b.due)})
	if safe > 0 {
		b.booted.Store(b.owner, true)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

type cronTrigger struct {
	cronConfig
	schedule *Schedule
	env      source.Env
	wheel    *wheel.Wheel
	// agenda is nil until it is loaded. It outlives a run that ends in an
	// error, so that what could not be saved is neither repeated nor missed.
	agenda *agenda
}

// outcome is what Emit made of a firing.
type outcome struct {
	entry *entry
	safe  bool
	err   error
}

// lookAgain is how soon a clock that was set far back is noticed.
const lookAgain = time.Minute

func (c *cronTrigger) Finite() bool { return c.env.UntilIdle }
func (c *cronTrigger) Close() error { return nil }

func (c *cronTrigger) Run(ctx context.Context, inlet source.Inlet) error {
	// The position is read and saved even during a stop.
	lasting := context.WithoutCancel(ctx)
	if c.agenda == nil {
		saved, err := inlet.Load(lasting)
		if err != nil {
			return err
		}
		if c.agenda, err = resume(c.cronConfig, c.schedule, c.env.Log, saved, c.wheel.Now()); err != nil {
			return err
		}
	}

	outcomes := make(chan outcome)
	err := c.serve(ctx, inlet, outcomes)
	for c.agenda.running > 0 {
		ended := <-outcomes
		c.agenda.finish(ended.entry, ended.safe)
		// Each is saved as it ends, in case another never does. The last save reports.
		_ = c.agenda.save(lasting, inlet)
	}
	if saveErr := c.agenda.save(lasting, inlet); saveErr != nil || ctx.Err() != nil {
		return saveErr
	}
	return err
}

// serve starts firings as they come due, and leaves the last ones running.
func (c *cronTrigger) serve(ctx context.Context, inlet source.Inlet, outcomes chan outcome) error {
	ticker := time.NewTicker(lookAgain)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// A firing is on disk before it runs, so that a crash cannot lose it.
		if err := c.agenda.save(context.WithoutCancel(ctx), inlet); err != nil {
			return err
		}
		for _, next := range c.agenda.start() {
			message := Firing(c.env.Owner, time.Unix(next.due, 0).In(c.schedule.zone))
			go func() {
				safe, err := inlet.Emit(ctx, []*api.Message{message})
				outcomes <- outcome{entry: next, safe: safe > 0, err: err}
			}()
		}
		if c.env.UntilIdle && c.agenda.running == 0 {
			break
		}
		if err := c.await(ctx, outcomes, ticker.C); err != nil {
			return err
		}
	}
	return nil
}

// await brings the agenda up to date with the next thing that happens.
func (c *cronTrigger) await(ctx context.Context, outcomes <-chan outcome, ticks <-chan time.Time) error {
	due := make(chan struct{})
	if next := c.agenda.next(); !c.env.UntilIdle && !next.IsZero() {
		defer c.wheel.At(next, func() { close(due) }).Stop()
	}
	select {
	case ended := <-outcomes:
		c.agenda.finish(ended.entry, ended.safe)
		return ended.err
	case <-due:
	case <-ticks:
	case <-ctx.Done():
	}
	if !c.env.UntilIdle {
		c.agenda.advance(c.wheel.Now())
	}
	return nil
}
