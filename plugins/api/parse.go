package api

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes. Flows spell it "512KiB" or "1GB".
type Size int64

// Parse turns a value as users spell it ("5s", "1MiB", "true", "gzip") into
// the setting's JSON form, and checks it against Enum, Min and Max. Lists,
// maps and values of any type are spelled in JSON.
func (f Field) Parse(text string) (json.RawMessage, error) {
	switch f.Type.Kind {
	case KindString:
		if len(f.Enum) > 0 && !slices.Contains(f.Enum, text) {
			return nil, fmt.Errorf("%q is not one of %s", text, strings.Join(f.Enum, ", "))
		}
		return json.Marshal(text)
	case KindTemplate:
		return json.Marshal(Template{text})
	case KindBool:
		if text != "true" && text != "false" {
			return nil, fmt.Errorf("%q is neither true nor false", text)
		}
		return json.RawMessage(text), nil
	case KindTime:
		moment, err := time.Parse(time.RFC3339Nano, text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a time such as \"2030-01-31T09:00:00Z\"", text)
		}
		return moment.MarshalJSON()
	case KindInt:
		return parseBounded(f, text, parseInt)
	case KindDuration:
		return parseBounded(f, text, ParseDuration)
	case KindSize:
		return parseBounded(f, text, ParseSize)
	case KindNumber:
		if _, err := parseBounded(f, text, parseNumber); err != nil {
			return nil, err
		}
	}
	opener := map[Kind]string{KindList: "[", KindMap: "{", KindBlock: "{", KindChoice: "{"}[f.Type.Kind]
	if !json.Valid([]byte(text)) || !strings.HasPrefix(strings.TrimSpace(text), opener) {
		return nil, fmt.Errorf("%q is not a %s", text, f.Type.Kind)
	}
	return json.RawMessage(text), nil
}

func parseBounded[N ~int64 | ~float64](f Field, text string, parse func(string) (N, error)) (json.RawMessage, error) {
	value, err := parse(text)
	if err != nil {
		return nil, err
	}
	if least, err := parse(f.Min); err == nil && value < least {
		return nil, fmt.Errorf("%s is less than the least allowed, %s", text, f.Min)
	}
	if most, err := parse(f.Max); err == nil && value > most {
		return nil, fmt.Errorf("%s is more than the most allowed, %s", text, f.Max)
	}
	return json.Marshal(value)
}

func parseInt(text string) (int64, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of at most 64 bits", text)
	}
	return value, nil
}

func parseNumber(text string) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !json.Valid([]byte(text)) {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return value, nil
}

// ParseDuration reads a duration that is not negative. It takes Go's units,
// and a leading number of days: "250ms", "2h30m", "7d", "1d12h".
func ParseDuration(text string) (time.Duration, error) {
	bad := func() (time.Duration, error) {
		return 0, fmt.Errorf("%q is not a duration such as \"250ms\", \"30s\", \"2h\" or \"7d\"", text)
	}
	if strings.ContainsAny(text, "+-") {
		return bad()
	}
	var total time.Duration
	rest := text
	if days, after, ok := strings.Cut(text, "d"); ok {
		hours, err := time.ParseDuration(days + "h")
		if err != nil || strings.Trim(days, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return bad()
		}
		if total, rest = hours*24, after; rest == "" {
			return total, nil
		}
	}
	part, err := time.ParseDuration(rest)
	if err != nil || total+part < 0 {
		return bad()
	}
	return total + part, nil
}

var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// ParseSize reads a number of bytes: "512", "64KiB", "1.5 GB".
func ParseSize(text string) (Size, error) {
	unit := strings.TrimLeft(text, "0123456789.")
	scale, known := sizeUnits[strings.ToLower(strings.TrimSpace(unit))]
	const maxDigits = 40
	if digits := text[:len(text)-len(unit)]; known && len(digits) <= maxDigits {
		// In a float, 1.001kB would be 1000 bytes.
		if number, ok := new(big.Rat).SetString(digits); ok {
			number.Mul(number, big.NewRat(scale, 1))
			if whole := new(big.Int).Quo(number.Num(), number.Denom()); whole.IsInt64() {
				return Size(whole.Int64()), nil
			}
		}
	}
	return 0, fmt.Errorf("%q is not a size such as \"512KiB\", \"8MiB\" or \"1GB\"", text)
}

// String spells the size in the largest binary unit that divides it.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for len(units) > 1 && s != 0 && s%1024 == 0 {
		s, units = s/1024, units[1:]
	}
	return strconv.FormatInt(int64(s), 10) + units[0]
}
