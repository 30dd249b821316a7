package trigger

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

func mustSchedule(t testing.TB, expr, zone string) *Schedule {
	t.Helper()
	s, err := ParseSchedule(expr, zone)
	if err != nil {
		t.Fatalf("%s: %v", expr, err)
	}
	return s
}

func TestNext(t *testing.T) {
	const layout = "2006-01-02T15:04Z07:00"
	// Each case is a starting time, and the firings that follow it.
	for _, c := range []struct{ name, expr, zone, times string }{
		{"skipped time", "30 2 * * *", "Europe/Berlin", "2027-03-27T03:00+01:00 2027-03-28T03:00+02:00 2027-03-29T02:30+02:00"},
		{"skipped times fire as one", "0,30 2,3 * * *", "Europe/Berlin", "2027-03-28T00:00+01:00 2027-03-28T03:00+02:00 2027-03-28T03:30+02:00"},
		{"repeated time", "30 2 * * *", "Europe/Berlin", "2027-10-31T00:00+02:00 2027-10-31T02:30+02:00 2027-11-01T02:30+01:00"},
		{"from the repeated hour", "30 2 * * *", "Europe/Berlin", "2027-10-31T02:10+01:00 2027-11-01T02:30+01:00"},
		{"hourly in spring", "@hourly", "America/New_York", "2027-03-14T00:30-05:00 2027-03-14T01:00-05:00 2027-03-14T03:00-04:00"},
		{"hourly in autumn", "15 0-23 * * *", "America/New_York", "2027-11-07T01:00-04:00 2027-11-07T01:15-04:00 2027-11-07T01:15-05:00 2027-11-07T02:15-05:00"},
		{"interval in autumn", "*/30 1 * * *", "America/New_York", "2027-11-07T01:00-04:00 2027-11-07T01:30-04:00 2027-11-07T01:00-05:00"},
		{"skipped midnight", "@daily", "America/Santiago", "2024-09-07T12:00-04:00 2024-09-08T01:00-03:00 2024-09-09T00:00-03:00"},
		{"skipped day", "0 9 * * *", "Pacific/Apia", "2011-12-29T10:00-10:00 2011-12-31T00:00+14:00 2011-12-31T09:00+14:00"},
		{"end of a leap year", "0 12 * * *", "Europe/Berlin", "2040-12-30T13:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
		{"leap day over a century", "0 0 29 2 *", "", "2096-03-01T00:00Z 2104-02-29T00:00Z"},
		{"the longest gap", "0 0 29 2 */7", "Europe/Berlin", "2088-03-01T00:00+01:00 2128-02-29T00:00+01:00"},
		{"either day", "0 0 13 * fri", "", "2027-01-07T00:00Z 2027-01-08T00:00Z 2027-01-13T00:00Z 2027-01-15T00:00Z"},
		{"both days after a star", "0 0 */2 * mon", "", "2027-01-01T00:00Z 2027-01-11T00:00Z 2027-01-25T00:00Z 2027-02-01T00:00Z"},
		{"every", "@every 90m", "Asia/Kolkata", "2027-01-01T06:00+05:30 2027-01-01T07:00+05:30 2027-01-01T08:30+05:30"},
	} {
		s, times := mustSchedule(t, c.expr, c.zone), strings.Fields(c.times)
		at, err := time.Parse(layout, times[0])
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range times[1:] {
			if at = s.Next(at); at.Format(layout) != want || at.Second() != 0 {
				t.Errorf("%s: got %s, want %s", c.name, at, want)
				break
			}
		}
	}
}

// The expected firings come from watching each zone's clocks through a year.
func TestNextAgreesWithWatchingTheClock(t *testing.T) {
	const step = 15 * time.Minute
	from := time.Date(2024, 1, 10, 12, 0, 0, 0, time.UTC)
	to := from.AddDate(1, 0, 0)
	for _, zone := range []string{"Europe/Dublin", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll", "Pacific/Chatham"} {
		for _, c := range []struct {
			expr  string
			fixed bool
			shows func(hour, minute int) bool
		}{
			{"@daily", true, func(h, m int) bool { return h == 0 && m == 0 }},
			{"15,45 23-3 * * *", true, func(h, m int) bool { return (h == 23 || h <= 3) && m%30 == 15 }},
			{"@hourly", false, func(_, m int) bool { return m == 0 }},
			{"*/30 0-2 * * *", false, func(h, m int) bool { return h <= 2 && m%30 == 0 }},
		} {
			s := mustSchedule(t, c.expr, zone)
			var want []time.Time
			latestShown := clockFace(from.In(s.zone))
			for at := from.Add(step).In(s.zone); !at.After(to); at = at.Add(step) {
				fires := !c.fixed && c.shows(at.Hour(), at.Minute())
				for c.fixed && latestShown.Before(clockFace(at)) {
					latestShown = latestShown.Add(step)
					fires = fires || c.shows(latestShown.Hour(), latestShown.Minute())
				}
				if fires {
					want = append(want, at)
				}
			}
			if got, _ := s.latest(from, to, 10_000); len(want) < 360 || !slices.EqualFunc(got, want, time.Time.Equal) {
				t.Errorf("%s in %s: the %d firings differ from the %d expected", c.expr, zone, len(got), len(want))
			}
		}
	}
}

func spellings() [][2]string {
	return [][2]string{
		{"0 0 * * 7", "@weekly"},
		{"0 0 * * 5-7", "0 0 * * 0,5,6"},
		{"0 0 * * Fri-SUN", "0 0 * * 0,5,6"},
		{"0 0 * * 7-2", "0 0 * * 0,1,2"},
		{"0 0 * * 1-7/2", "0 0 * * 0,1,3,5"},
		{"0 0 * * 0-7", "0 0 * * 0-6"},
		{"0 0 * nov-February thurs", "0 0 * 1,2,11,12 4"},
		{" 05\t22-2  ? * * \r\n", "0 5 0,1,2,22,23 * * *"},
		{"5/20 * * * *", "5,25,45 * * * *"},
		{"@MIDNIGHT", "0 0 * * *"},
		{"@annually", "0 0 1 jan *"},
		{"@monthly", "0 0 1 * *"},
		{"@every 1d", "@every 24h"},
	}
}

func TestSpellings(t *testing.T) {
	seen := map[string]bool{}
	for _, pair := range spellings() {
		a, b := mustSchedule(t, pair[0], "").fingerprint(), mustSchedule(t, pair[1], "UTC").fingerprint()
		if a != b {
			t.Errorf("%q differs from %q", pair[0], pair[1])
		}
		seen[a] = true
	}
	if len(seen) != len(spellings())-1 {
		t.Errorf("%d different fingerprints", len(seen))
	}
}

func TestBadSchedules(t *testing.T) {
	for expr, says := range map[string]string{
		"":                      "found 0",
		"* * * *":               "found 4",
		"0 0 30 2 *":            "never fires",
		"0 0 31 4,jun *":        "never fires",
		"* 2 25-31 3 */7":       "never fires",
		"TZ=UTC":                "timezone",
		"CRON_TZ=UTC 0 0 * * *": "timezone",
		", * * * *":             "minute field",
		"60 * * * *":            "0 to 59",
		"0 24 * * *":            "hour field",
		"0 0 0 * *":             "1 to 31",
		"0 0 L * *":             "1 to 31",
		"0 0 * 13 *":            "such as Jan",
		"0 0 * * 8":             "such as Mon",
		"0 0 * * 5#3":           "weekday field",
		"*/0 * * * *":           "not a step",
		"1-2-3 * * * *":         "not a number",
		"@fortnightly":          "@daily",
		"@every 1500ms":         "timer",
		"@every 0s":             "from 1s",
		"@every day":            "not a duration",
	} {
		_, err := ParseSchedule(expr, "Europe/Berlin")
		var setting *api.SettingError
		if !errors.As(err, &setting) || setting.Name != "schedule" || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, want %q", expr, err, says)
		}
	}
	err := Cron(nil).Check(api.Config{Fixed: []byte(`{"schedule":"@daily","timezone":"Berlin"}`)})
	if setting := new(api.SettingError); !errors.As(err, &setting) || setting.Name != "timezone" {
		t.Errorf("a bad zone gives %v", err)
	}
}

func FuzzParseSchedule(f *testing.F) {
	for _, pair := range spellings() {
		f.Add(pair[0], uint32(1_806_195_599))
	}
	f.Fuzz(func(t *testing.T, expr string, seconds uint32) {
		s, err := ParseSchedule(expr, "Europe/Berlin")
		if err != nil || s.atStart {
			return
		}
		after := time.Unix(int64(seconds), 0)
		next := s.Next(after)
		if !next.After(after) || !s.Next(next.Add(-1)).Equal(next) {
			t.Fatalf("after %s comes %s", after, next)
		}
	})
}
