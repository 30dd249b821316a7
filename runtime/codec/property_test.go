package codec

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The command line is parsed after this, so it can choose otherwise.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	os.Exit(m.Run())
}

// subject is a codec, with pieces of input that mean something to it.
type subject struct {
	settings []string
	pieces   []string
}

func subjects() map[string]subject {
	binary := []string{"\x00", "\x01", "\x02", "\x05", "\x20", "\xff", "abc"}
	return map[string]subject{
		"lines":     {[]string{``}, []string{"\n", "\r", "\r\n", "a", "long enough", utf8Mark, "\xef"}},
		"delimiter": {[]string{`"delimiter": "a",`, `"delimiter": "aab",`, `"delimiter": "abab",`}, []string{"a", "b", "ab", "xxxxxxxx", utf8Mark}},
		"fixed":     {[]string{`"length": 1,`, `"length": 7,`}, binary},
		"length_field": {[]string{`"size": 1,`, `"size": 2, "offset": 1, "adjustment": -3, "strip": 4,`,
			`"size": 3, "byte_order": "little", "strip": 0,`, `"size": 8,`}, binary},
		"json":  {[]string{``}, []string{"{", "}", "[", "]", `"`, `\`, `"a":`, ",", "1", "true", " ", "\n", `{"a":[1]}`, "x", utf8Mark}},
		"whole": {[]string{``}, binary},
		"csv": {[]string{``, `"skip_rows": 1,`, `"header": false,`, `"columns": ["x", "y"],`, `"charset": "utf-16le",`},
			[]string{"a,b\n", "a, b\n", " ", "1,2\r\n", ",", ";", `"`, `""`, "\n", "\r", "x", "sep=;\n", "\xff", utf8Mark, "\n\x00", "\"\x00", ",\x00", "a\x00"}},
	}
}

func (s subject) codec(t failer, name string, variant uint) *Codec {
	settings := s.settings[variant%uint(len(s.settings))]
	return codecFrom(t, fmt.Sprintf(`%q: {%s "max_frame": 24}`, name, settings))
}

func describe(frames []Frame) string {
	var text strings.Builder
	for _, frame := range frames {
		fmt.Fprintf(&text, "%v-%v %q %q %v\n", frame.Start, frame.End, frame.Body, frame.Framing, frame.Err)
	}
	return text.String()
}

// checkCuts holds a codec to giving the same frames however input is cut, and
// from whichever frame's end it is resumed.
func checkCuts(t failer, codec *Codec, input []byte, sizes []int) {
	decoder := codec.NewDecoder()
	frames := decode(decoder, input)
	if at := decoder.Position(); at.Offset != int64(len(input)) {
		t.Fatalf("it ends at %v, of %d bytes", at, len(input))
	}
	if got, want := describe(decode(codec.NewDecoder(), input, sizes...)), describe(frames); got != want {
		t.Fatalf("cut by %v, %q gives\n%s, but whole\n%s", sizes, input, got, want)
	}
	for i, frame := range frames[:min(len(frames), 20)] {
		resumed, err := codec.ResumeDecoder(bytes.NewReader(input), frame.End)
		if err != nil {
			t.Fatalf("%v", err)
		}
		if got, want := describe(decode(resumed, input[frame.End.Offset:])), describe(frames[i+1:]); got != want {
			t.Fatalf("resumed at %v, %q gives\n%s, but whole\n%s", frame.End, input, got, want)
		}
	}
}

func TestFramesDoNotDependOnCuts(t *testing.T) {
	for name, subject := range subjects() {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			codec := subject.codec(t, name, rapid.Uint().Draw(t, "variant"))
			pieces := rapid.SliceOfN(rapid.SampledFrom(subject.pieces), 8, 60).Draw(t, "pieces")
			checkCuts(t, codec, []byte(strings.Join(pieces, "")), rapid.SliceOfN(rapid.IntRange(1, 12), 1, 5).Draw(t, "sizes"))
		}))
	}
}

func fuzz(f *testing.F, name string) {
	subject := subjects()[name]
	for variant := range subject.settings {
		f.Add(uint(variant), []byte(strings.Join(subject.pieces, "")), uint8(variant))
	}
	f.Fuzz(func(t *testing.T, variant uint, input []byte, size uint8) {
		codec := subject.codec(t, name, variant)
		checkCuts(t, codec, input, []int{int(size) + 1, 1})
		for _, frame := range decode(codec.NewDecoder(), input) {
			if frame.Err == nil && (name == "json" || name == "csv") && !json.Valid(frame.Body) {
				t.Fatalf("%q is not JSON", frame.Body)
			}
		}
		if got, err := codec.NewEncoder().Append([]byte("kept"), input); !bytes.HasPrefix(got, []byte("kept")) || err != nil && len(got) > 4 {
			t.Fatalf("writing gave %q, %v", got, err)
		}
	})
}

func FuzzLines(f *testing.F)       { fuzz(f, "lines") }
func FuzzDelimiter(f *testing.F)   { fuzz(f, "delimiter") }
func FuzzFixed(f *testing.F)       { fuzz(f, "fixed") }
func FuzzLengthField(f *testing.F) { fuzz(f, "length_field") }
func FuzzJSON(f *testing.F)        { fuzz(f, "json") }
func FuzzCSV(f *testing.F)         { fuzz(f, "csv") }
func FuzzWhole(f *testing.F)       { fuzz(f, "whole") }

// Whatever a file holds already, a repair stays within it.
func FuzzResume(f *testing.F) {
	all := subjects()
	names := slices.Sorted(maps.Keys(all))
	for i, name := range names {
		f.Add(uint(i), uint(0), []byte(strings.Join(all[name].pieces, "")), []byte(`{"a":1}`))
	}
	f.Fuzz(func(t *testing.T, format, variant uint, file, next []byte) {
		name := names[format%uint(len(names))]
		encoder := all[name].codec(t, name, variant).NewEncoder()
		repair, err := encoder.Resume(bytes.NewReader(file), 0, int64(len(file)))
		if err != nil {
			return
		}
		if repair.Torn < 0 || repair.Torn > int64(len(file)) {
			t.Fatalf("%d of %d bytes are torn", repair.Torn, len(file))
		}
		if got, err := encoder.Append(nil, next); err != nil && len(got) > 0 {
			t.Fatalf("writing gave %q, %v", got, err)
		}
	})
}

// What is written reads back, and after a crash at any byte the next message
// still does.
func TestWritingSurvivesATornRecord(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("ab|,;\"\n\r{[: é")), 1, 6, -1)
	object := rapid.Map(text, func(value string) string {
		return fmt.Sprintf(`{"k":%s,"l":"x"}`, appendJSONString(nil, []byte(value)))
	})
	bodies := map[string]*rapid.Generator[string]{
		`"lines": {}`:                                              object,
		`"delimiter": {"delimiter": "||"}`:                         rapid.StringMatching(`\|?[ab]{1,3}`),
		`"delimiter": {"delimiter": "<>"}`:                         text,
		`"fixed": {"length": 3}`:                                   rapid.StringMatching(`[ab]{3}`),
		`"length_field": {"size": 2}`:                              text,
		`"json": {}`:                                               object,
		`"csv": {"escape_formulas": false}`:                        object,
		`"csv": {"escape_formulas": false, "charset": "utf-16le"}`: object,
	}
	rapid.Check(t, func(t *rapid.T) {
		setting := rapid.SampledFrom(slices.Sorted(maps.Keys(bodies))).Draw(t, "codec")
		codec, sent := codecFrom(t, setting), rapid.SliceOfN(bodies[setting], 3, 3).Draw(t, "bodies")
		encoder := codec.NewEncoder()
		first, _ := encoder.Append(nil, []byte(sent[0]))
		file, _ := encoder.Append(first, []byte(sent[1]))
		file = file[:rapid.IntRange(len(first), len(file)).Draw(t, "crash")]

		encoder = codec.NewEncoder()
		repair, err := encoder.Resume(bytes.NewReader(file), 0, int64(len(file)))
		if err != nil {
			t.Fatal(err)
		}
		file, _ = encoder.Append(append(file[:len(file)-int(repair.Torn)], repair.Seal...), []byte(sent[2]))
		got := decode(codec.NewDecoder(), file)
		if len(got) < 2 || len(got) > 3 || string(got[0].Body) != sent[0] || string(got[len(got)-1].Body) != sent[2] {
			t.Fatalf("%q reads as\n%s", file, describe(got))
		}
	})
}
