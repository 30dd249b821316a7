package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// readSamples returns a file's lines as compact JSON, or none if there is no path.
func readSamples(path string) (samples [][]byte, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var compact bytes.Buffer
		if err := json.Compact(&compact, line); err != nil || compact.Bytes()[0] != '{' {
			return nil, fmt.Errorf("line %d of %s is not a JSON object", len(samples)+1, path)
		}
		samples = append(samples, compact.Bytes())
	}
	return samples, nil
}

// asJSON writes a value as flowd does.
func asJSON(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // The cases give it only what it can write.
	}
	return strings.TrimSuffix(out.String(), "\n")
}

func convert[From, To any](items []From, change func(From) To) []To {
	changed := make([]To, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}

func listOf[Item any](count int, item func(i int) Item) []Item {
	items := make([]Item, max(count, 1))
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// numbered repeats a format, in which %[1]d counts from 0.
func numbered(count int, format string) string {
	return strings.Join(listOf(count, func(i int) string { return fmt.Sprintf(format, i) }), "")
}

// scattered gives each number another of seven digits, in no order.
func scattered(i int) int { return 1_000_000 + i*5_432_101%9_000_000 }

func word(i int) string { return fmt.Sprint("w", scattered(i)) }

// Each of these makes an input of about as many bytes as it is asked for.

func words(size int) []string { return listOf(size/11, word) }

func numbers(size int) []int { return listOf(size/8, scattered) }

func moments(size int) []time.Time {
	return listOf(size/23, func(i int) time.Time { return time.Unix(1_800_000_000+int64(scattered(i)), 0).UTC() })
}

// prose is lines of text, with a few letters that are not ASCII.
func prose(size int) string {
	return strings.Join(listOf(size/50, func(i int) string { return fmt.Sprintf("Björn left parcel %d at the front desk door\n", scattered(i)) }), "")
}

// line is prose with no line break.
func line(size int) string { return strings.ReplaceAll(prose(size), "\n", ".") }

// object is a JSON object of these keys, in their order.
func object(keys []string, value func(key string) any) json.RawMessage {
	members := convert(keys, func(key string) string { return `"` + key + `":` + asJSON(value(key)) })
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

func itself(key string) any { return key }

// table is CSV with a header, and the JSON of its rows.
func table(size int) (text string, rows []json.RawMessage) {
	lines := listOf(size/32, func(i int) string {
		rows = append(rows, fmt.Appendf(nil, `{"id":"%d","name":"Okafor, Ada","sku":"%s"}`, scattered(i), word(i)))
		return fmt.Sprintf("%d,\"Okafor, Ada\",%s\n", scattered(i), word(i))
	})
	return "id,name,sku\n" + strings.Join(lines, ""), rows
}

// records are orders, or the samples, that together are of about that size.
func (s *stage) records(size int) (records []json.RawMessage) {
	for i := 0; size > 0; i++ {
		record := newOrder(i).json()
		if len(s.samples) > 0 {
			record = s.samples[i%len(s.samples)]
		} else if size < len(record) {
			record = fmt.Appendf(nil, `{"id":%d,"note":%q}`, i, strings.Repeat("n", max(0, size-30)))
		}
		records, size = append(records, slices.Clip(record)), size-len(record)-13
	}
	return records
}

// document is a JSON object on one line, whose items are records. It has the
// stage's size if that is in bytes, and is otherwise small.
func (s *stage) document() string {
	size := payloads.sizes[0]
	if s.axis.unit == inBytes {
		size = s.size
	}
	text := `{"items":` + asJSON(s.records(size)) + `}`
	if s.axis.unit == inBytes {
		s.cost.size = len(text)
	}
	return text
}
