package expr

import (
	"errors"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/flowd/flowd/plugins/api"
)

var errYearRange = errors.New("the time is outside the years 0 to 9999")

func timeFunctions() []function {
	return []function{
		define("timestamp() string", "Gives the time now, to the second, in RFC 3339 and UTC. Only per message.",
			func(*frame, []Value) (Value, error) { return String(time.Now().UTC().Format(time.RFC3339)), nil }).with(varies),
		define("formatdate(spec string, time string) string", "Formats an RFC 3339 time by a spec such as `YYYY-MM-DD hh:mm:ss ZZZ`.", formatDate),
		define("timeadd(time string, duration string) string", "Adds a duration such as `90m`, `7d` or `-1h`.", addTime),
		define("timecmp(a string, b string) number", "Gives -1 if `a` is earlier than `b`, 1 if it is later, and 0 for the same instant.",
			func(_ *frame, args []Value) (Value, error) {
				a, errA := parseTime(args[0])
				b, err := parseTime(args[1])
				if errA != nil {
					err = errA
				}
				return Int(int64(a.Compare(b))), err
			}),
		define("unixtime(time string) number", "Gives the seconds since 1970, with any fraction.", func(_ *frame, args []Value) (Value, error) {
			moment, err := parseTime(args[0])
			if err != nil {
				return Value{}, err
			}
			return add(Int(moment.Unix()), small{int64(moment.Nanosecond()), 9}.value())
		}),
		define("fromunixtime(seconds number) string", "Gives the time, in RFC 3339 and UTC, that is this many seconds after the start of 1970.", fromUnixTime),
	}
}

func parseTime(v Value) (time.Time, error) {
	moment, err := time.Parse(time.RFC3339Nano, v.text)
	if err != nil {
		return moment, mismatch(`a time such as "2030-01-31T09:00:00Z"`, v)
	}
	return moment, nil
}

func timeValue(moment time.Time) (Value, error) {
	text, err := moment.MarshalText()
	if err != nil {
		return Value{}, errYearRange
	}
	return String(asString(text)), nil
}

func formatDate(_ *frame, args []Value) (Value, error) {
	moment, err := parseTime(args[1])
	if err != nil {
		return Value{}, err
	}
	if len(args[0].text) > 256 {
		return Value{}, errors.New("the spec is longer than 256 bytes")
	}
	formatted, err := stdlib.FormatDate(cty.StringVal(args[0].text), cty.StringVal(moment.Format(time.RFC3339)))
	if err != nil {
		return Value{}, err
	}
	return String(formatted.AsString()), nil
}

func addTime(_ *frame, args []Value) (Value, error) {
	moment, err := parseTime(args[0])
	if err != nil {
		return Value{}, err
	}
	text, backwards := strings.CutPrefix(strings.TrimPrefix(args[1].text, "+"), "-")
	duration, err := api.ParseDuration(text)
	if err != nil {
		return Value{}, mismatch(`a duration such as "90m", "7d" or "-1h"`, args[1])
	}
	if backwards {
		duration = -duration
	}
	return timeValue(moment.Add(duration))
}

func fromUnixTime(_ *frame, args []Value) (Value, error) {
	d, err := args[0].decimal()
	if err != nil {
		return Value{}, err
	}
	var whole, fraction apd.Decimal
	d.Modf(&whole, &fraction)
	seconds, err := whole.Int64()
	if err != nil || magnitude(seconds) > 1<<40 {
		return Value{}, errYearRange
	}
	fraction.Exponent += 9
	fraction.Modf(&whole, nil)
	nanoseconds, _ := whole.Int64() // It is whole, and has at most nine digits.
	return timeValue(time.Unix(seconds, nanoseconds).UTC())
}
