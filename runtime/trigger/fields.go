package trigger

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// star marks a field that starts with *. cron.SpecSchedule joins the two day
// fields by AND if either has this bit, and otherwise by OR, as crontabs do.
const star = 1 << 63

// field is one column of a cron expression. They are read here because the
// library's parser refuses some of what crontabs hold (weekday 7, fri-sun) and
// misreads some (*/2 as a day beside a weekday).
type field struct {
	name        string
	least, most int
	// nameOf is nil for a field whose values have no names.
	nameOf func(int) string
	// endsAsItStarts says that most is another spelling of least.
	endsAsItStarts bool
}

// parseFields reads six fields, the seconds first, into a schedule in UTC.
func parseFields(texts []string) (cron.SpecSchedule, error) {
	spec := cron.SpecSchedule{Location: time.UTC}
	sets := []*uint64{&spec.Second, &spec.Minute, &spec.Hour, &spec.Dom, &spec.Month, &spec.Dow}
	for i, f := range []field{
		{name: "second", most: 59},
		{name: "minute", most: 59},
		{name: "hour", most: 23},
		{name: "day of the month", least: 1, most: 31},
		{name: "month", least: 1, most: 12, nameOf: func(n int) string { return time.Month(n).String() }},
		{name: "weekday", most: 7, nameOf: func(n int) string { return time.Weekday(n % 7).String() }, endsAsItStarts: true},
	} {
		for item := range strings.SplitSeq(texts[i], ",") {
			set, err := f.parseItem(item)
			if err != nil {
				return spec, fmt.Errorf("in the %s field, %.40q: %w", f.name, texts[i], err)
			}
			*sets[i] |= set
		}
		if strings.HasPrefix(texts[i], "*") || texts[i] == "?" {
			*sets[i] |= star
		}
	}
	return spec, nil
}

// parseItem reads *, a value or a range, with an optional step, as a bit set.
func (f field) parseItem(item string) (set uint64, err error) {
	span, stepText, stepped := strings.Cut(item, "/")
	step := uint64(1)
	if stepped {
		if step, err = strconv.ParseUint(stepText, 10, 16); err != nil || step == 0 {
			return 0, fmt.Errorf("%.40q is not a step: write a number from 1 up after the /", stepText)
		}
	}
	first, last := f.least, f.most
	if span != "*" && span != "?" {
		firstText, lastText, ranged := strings.Cut(span, "-")
		if first, err = f.parseValue(firstText); err != nil {
			return 0, err
		}
		if ranged {
			if last, err = f.parseValue(lastText); err != nil {
				return 0, err
			}
		} else if !stepped {
			last = first
		}
	}
	cycle := f.most - f.least + 1
	if f.endsAsItStarts {
		cycle--
	}
	if last < first { // The range wraps around, as 22-2 or fri-mon.
		last += cycle
	}
	for value := first; value <= last; value += int(step) {
		set |= 1 << (f.least + (value-f.least)%cycle)
	}
	return set, nil
}

func (f field) parseValue(text string) (int, error) {
	if value, err := strconv.Atoi(text); err == nil && f.least <= value && value <= f.most {
		return value, nil
	}
	if f.nameOf == nil {
		return 0, fmt.Errorf("%.40q is not a number from %d to %d", text, f.least, f.most)
	}
	for value := f.least; value <= f.most; value++ {
		if name := f.nameOf(value); len(text) >= 3 && len(text) <= len(name) && strings.EqualFold(text, name[:len(text)]) {
			return value, nil
		}
	}
	return 0, fmt.Errorf("%.40q is neither a number from %d to %d nor a name such as %.3s", text, f.least, f.most, f.nameOf(1))
}
