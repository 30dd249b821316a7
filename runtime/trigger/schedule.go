package trigger

import (
	"errors"
	"fmt"
	"sort"
	"strings"
	"time"
	_ "time/tzdata" // Containers often have no zone files.

	"github.com/robfig/cron/v3"

	"github.com/flowd/flowd/plugins/api"
)

const (
	// horizonYears is how far Next looks. The longest gap in a schedule that
	// fires at all is 40 years, between Sundays that are a 29 February.
	horizonYears = 50
	// libraryYears is how far cron.SpecSchedule looks.
	libraryYears = 5
	allHours     = 1<<24 - 1
)

// Schedule is a cron expression in a time zone.
type Schedule struct {
	zone *time.Location
	// spec is in UTC, and is asked about what the zone's clocks show.
	spec cron.SpecSchedule
	// every, if set, stands for spec: the seconds between an @every's firings.
	every int64
	// atStart is set for @reboot.
	atStart bool
}

// ParseSchedule reads a cron expression for an IANA time zone, or for UTC if
// that is empty. Its errors are api.SettingErrors, for schedule or timezone.
func ParseSchedule(expr, timezone string) (*Schedule, error) {
	zone, err := time.LoadLocation(timezone)
	if err != nil {
		return nil, api.Invalid("timezone", "%q is not a time zone: use an IANA name, such as \"Europe/Berlin\" or \"UTC\"", timezone)
	}
	s := &Schedule{zone: zone}
	if err := s.parse(expr); err != nil {
		return nil, &api.SettingError{Name: "schedule", Err: err}
	}
	return s, nil
}

func (s *Schedule) parse(expr string) (err error) {
	words := strings.Fields(expr)
	if len(words) > 0 && strings.Contains(words[0], "TZ=") {
		return errors.New("a time zone is not part of the schedule: give it as the timezone")
	}
	if len(words) > 0 && strings.HasPrefix(words[0], "@") {
		return s.parseShorthand(strings.ToLower(strings.Join(words, " ")))
	}
	if len(words) == 5 {
		words = append([]string{"0"}, words...)
	}
	if len(words) != 6 {
		return fmt.Errorf("expected 5 fields (minute, hour, day of the month, month, weekday), "+
			"or 6 with seconds first, but found %d", len(words))
	}
	if s.spec, err = parseFields(words); err != nil {
		return err
	}
	if s.Next(time.Now()).IsZero() {
		return fmt.Errorf("%.80q never fires: the calendar has no such day and time", expr)
	}
	return nil
}

func (s *Schedule) parseShorthand(name string) error {
	switch name {
	case "@yearly", "@annually":
		return s.parse("0 0 1 1 *")
	case "@monthly":
		return s.parse("0 0 1 * *")
	case "@weekly":
		return s.parse("0 0 * * 0")
	case "@daily", "@midnight":
		return s.parse("0 0 * * *")
	case "@hourly":
		return s.parse("0 * * * *")
	case "@reboot":
		s.atStart = true
		return nil
	}
	interval, found := strings.CutPrefix(name, "@every ")
	if !found {
		return fmt.Errorf("%.40q is not one of @yearly, @monthly, @weekly, @daily, @hourly, @reboot and @every DURATION", name)
	}
	every, err := api.ParseDuration(interval)
	if err != nil {
		return err
	}
	if every == 0 || every%time.Second != 0 {
		return errors.New("@every takes a whole number of seconds, from 1s: for finer intervals use a timer trigger")
	}
	s.every = int64(every / time.Second)
	return nil
}

// Next returns the first firing after a time, in the schedule's zone. It is
// zero if there is none, as for @reboot.
//
// Where the zone's clocks change, a fixed time of day fires once: at the change
// if it is skipped, and the first time round if it is repeated. A schedule for
// every hour, or whose minutes start with *, goes by what the clocks show.
func (s *Schedule) Next(after time.Time) time.Time {
	switch {
	case s.atStart:
		return time.Time{}
	case s.every > 0:
		past := (after.Unix()%s.every + s.every) % s.every
		return time.Unix(after.Unix()-past+s.every, 0).In(s.zone)
	}
	fixed := s.spec.Hour&allHours != allHours && s.spec.Minute&star == 0
	horizon := after.AddDate(horizonYears, 0, 0)

	// Each round searches a stretch of time in which the zone's offset is constant.
	for from := after.Truncate(time.Second).Add(time.Second).In(s.zone); from.Before(horizon); {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// ZoneBounds ends a leap year a day early, where a zone goes by a rule.
			end = end.Add(24 * time.Hour)
		}
		passed := clockFace(from).Add(-time.Second)
		if before := clockFace(start.Add(-time.Second)); fixed && !start.IsZero() {
			// Start from what the clocks showed before the change: that leaves
			// out the times that are repeated, and takes in those skipped.
			if from.Equal(start) || before.After(passed) {
				passed = before
			}
		}
		face := s.nextFace(passed, horizon)
		if face.IsZero() {
			break
		}
		firing := from.Add(max(face.Sub(clockFace(from)), 0))
		if end.IsZero() || firing.Before(end) {
			return firing
		}
		from = end
	}
	return time.Time{}
}

// clockFace returns the time in UTC that reads as t does in its zone.
func clockFace(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

func (s *Schedule) nextFace(after, horizon time.Time) time.Time {
	for ; after.Before(horizon); after = after.AddDate(libraryYears, 0, 0) {
		if next := s.spec.Next(after); !next.IsZero() {
			return next
		}
	}
	return time.Time{}
}

// latest returns the last firings that are after from and not after to, at most
// limit of them, and whether there were more. Its cost hardly grows with those.
func (s *Schedule) latest(from, to time.Time, limit int) (firings []time.Time, more bool) {
	fits := func(skipped int) bool {
		firings = firings[:0]
		at := s.Next(time.Unix(from.Unix()+int64(skipped), 0))
		for ; !at.IsZero() && !at.After(to) && len(firings) <= limit; at = s.Next(at) {
			firings = append(firings, at)
		}
		return len(firings) <= limit
	}
	if fits(0) {
		return firings, false
	}
	fits(sort.Search(int(to.Unix()-from.Unix()), fits))
	return firings, true
}

// fingerprint is the same for schedules that differ only in spelling.
func (s *Schedule) fingerprint() string {
	spec := s.spec
	return fmt.Sprintf("%x %d %s", []uint64{spec.Second, spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow}, s.every, s.zone)
}
