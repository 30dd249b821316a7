package trigger

import "time"

// Next implements source.Timed.
func (c *cronTrigger) Next(after time.Time) time.Time { return c.schedule.Next(after) }

// Next implements source.Timed.
func (t *timer) Next(after time.Time) time.Time {
	began := t.began.Load()
	if began == nil {
		return time.Time{}
	}
	n := int64(max(after.Sub(*began), 0)/t.Every) + 1
	if t.Count > 0 && n > t.Count {
		return time.Time{}
	}
	return began.Add(time.Duration(n) * t.Every)
}
