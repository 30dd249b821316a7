package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/flowd/flowd/plugins/api"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// codecFrom makes a codec from its setting in JSON, less the outer braces.
func codecFrom(t failer, setting string) *Codec {
	t.Helper()
	var config Config
	if err := json.Unmarshal([]byte("{"+setting+"}"), &config); err != nil {
		t.Fatalf("%s: %v", setting, err)
	}
	codec, err := New(config, 0)
	if err != nil {
		t.Fatalf("%s: %v", setting, err)
	}
	return codec
}

// decode feeds input in pieces of the given sizes, in turn, through one buffer
// that it spoils after each, as a pool would.
func decode(decoder *Decoder, input []byte, sizes ...int) []Frame {
	var frames []Frame
	drain := func() {
		for frame, ok := decoder.Next(); ok; frame, ok = decoder.Next() {
			frame.Body, frame.Framing = bytes.Clone(frame.Body), bytes.Clone(frame.Framing)
			frames = append(frames, frame)
		}
	}
	for i := 0; len(input) > 0; i++ {
		n := len(input)
		if len(sizes) > 0 {
			n = min(n, sizes[i%len(sizes)])
		}
		piece := bytes.Clone(input[:n])
		decoder.Feed(piece)
		drain()
		clear(piece)
		input = input[n:]
	}
	decoder.End()
	drain()
	return frames
}

// expectFrames compares frames with "LINE:BODY", or "LINE!PART OF THE ERROR".
func expectFrames(t *testing.T, setting, input string, want ...string) {
	t.Helper()
	for _, size := range []int{len(input), 1} {
		var got []string
		for i, frame := range decode(codecFrom(t, setting).NewDecoder(), []byte(input), size) {
			text := fmt.Sprintf("%d:%s", frame.Start.Lines+1, frame.Body)
			if frame.Err != nil {
				text = fmt.Sprintf("%d!%v", frame.Start.Lines+1, frame.Err)
				line, part, _ := strings.Cut(strings.Join(want[min(i, len(want)):min(i+1, len(want))], ""), "!")
				if kind, _ := api.Classify(frame.Err); kind == api.Rejected && strings.HasPrefix(text, line+"!") && strings.Contains(text, part) {
					text = want[i]
				}
			}
			got = append(got, text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s reads %q as\n%q, want\n%q", setting, input, got, want)
			return
		}
	}
}

// expectOutput compares what the bodies become. One that is rejected shows as "!".
func expectOutput(t *testing.T, setting, want string, bodies ...string) {
	t.Helper()
	encoder := codecFrom(t, setting).NewEncoder()
	var got []byte
	for _, body := range bodies {
		var err error
		if got, err = encoder.Append(got, []byte(body)); err != nil {
			if kind, _ := api.Classify(err); kind != api.Rejected {
				t.Errorf("%v is not a rejection", err)
			}
			got = append(got, '!')
		}
	}
	if string(got) != want {
		t.Errorf("%s writes %q as\n%q, want\n%q", setting, bodies, got, want)
	}
}

func TestLines(t *testing.T) {
	expectFrames(t, "", "\ufeffa\r\n\r\n\n b \nc", "1:a", "4: b ", "5:c")
	expectFrames(t, "", "\xef\xbb", "1:\xef\xbb")
	expectFrames(t, `"lines": {"max_frame": 3}`, "abc\r\nabcd\nabcdefgh\nd\nabcdefgh", "1:abc", "2!too large", "3!max_frame", "4:d", "5!too large")
	expectOutput(t, "", "a\n!{\"a\":1}\n", "a", "a\nb", "{\n\"a\": 1}")
}

func TestDelimiter(t *testing.T) {
	const setting = `"delimiter": {"delimiter": "aab"}`
	expectFrames(t, setting, "xaaabaabyaabzaa", "1:xa", "3:y", "4:zaa")
	expectOutput(t, setting, "xaaab!", "xa", "aabx")
	expectOutput(t, `"delimiter": {"delimiter": "||"}`, "|x||!", "|x", "x|")
}

func TestFixed(t *testing.T) {
	const setting = `"fixed": {"length": 3}`
	expectFrames(t, setting, "ab\ndefg", "1:ab\n", "2:def", "3!after 1 of a frame's 3 bytes")
	expectOutput(t, setting, "abc!!", "abc", "ab", "abcd")
}

func TestWhole(t *testing.T) {
	expectFrames(t, `"whole": {}`, "\ufeffa\r\n\nb", "1:\ufeffa\r\n\nb")
	expectFrames(t, `"whole": {"max_frame": 2}`, "abc", "1!too large")
	expectOutput(t, `"whole": {}`, "a\nbc", "a\nb", "c")
}

func TestJSON(t *testing.T) {
	const setting = `"json": {}`
	expectFrames(t, setting, "\ufeff{\"a\":\"}\\\"\"}[1]\"s\"12 null\r\n{\n\"b\":\n[\n{}\n]}\n-0.5",
		`1:{"a":"}\""}`, "1:[1]", `1:"s"`, "1:12", "1:null", "2:{\n\"b\":\n[\n{}\n]}", "7:-0.5")
	for _, bad := range []string{`{"a":1`, `{"a":"cut`, `{"a":1,`, `{"a":"\`, `{"a":[}`, "oops 5 {", `"cut`, `{"a" 1}`} {
		expectFrames(t, setting, bad+"\n{\"b\":2}\n", "1!not JSON", `2:{"b":2}`)
	}
	expectOutput(t, setting, "1\n![1,2]\n", "1", "{", "[1,\n2]")
}

func TestLengthField(t *testing.T) {
	for _, c := range []struct{ settings, frame, body, reply, framed string }{
		{`"size": 2`, "\x00\x05hello", "hello", "ok", "\x00\x02ok"},
		{`"size": 2`, "\x00\x00", "", "", "\x00\x00"},
		{`"size": 2, "strip": 0`, "\x00\x02hi", "\x00\x02hi", "\x00\x02hi!", "\x00\x03hi!"},
		{`"size": 4, "adjustment": -4`, "\x00\x00\x00\x06hi", "hi", "bye", "\x00\x00\x00\x07bye"},
		{`"size": 3, "offset": 2`, "\xca\xfe\x00\x00\x02hi", "\xca\xfe\x00\x00\x02hi", "AB...c", "AB\x00\x00\x01c"},
		{`"size": 1, "adjustment": 2, "strip": 3`, "\x02\xca\xfehi", "hi", "bye", "\x03\xca\xfebye"},
		{`"size": 2, "offset": 1, "adjustment": -3, "strip": 3`, "\xca\x00\x06\xfehi", "\xfehi", "k", "\xca\x00\x04k"},
		{`"size": 8, "byte_order": "little"`, "\x02\x00\x00\x00\x00\x00\x00\x00hi", "hi", "k", "\x01\x00\x00\x00\x00\x00\x00\x00k"},
	} {
		setting := `"length_field": {` + c.settings + "}"
		expectFrames(t, setting, c.frame+c.frame+c.frame[:1], "1:"+c.body, "2:"+c.body, "3!ends within a frame")
		codec := codecFrom(t, setting)
		request := decode(codec.NewDecoder(), []byte(c.frame))[0]
		if got, err := codec.NewEncoder().AppendReply(nil, []byte(c.reply), request.Framing); string(got) != c.framed {
			t.Errorf("%s: the reply is %q (%v), want %q", setting, got, err, c.framed)
		}
	}
	expectFrames(t, `"length_field": {"size": 1, "adjustment": -1, "max_frame": 2}`, "\x00\x05long\x02a", "1!less than its header", "2!too large", "3:a")
	expectOutput(t, `"length_field": {"size": 1}`, "!\x01a", strings.Repeat("x", 256), "a")
	expectOutput(t, `"length_field": {"size": 2, "offset": 1}`, "!", "ab")
}

func TestRepliesEndAsTheirRequests(t *testing.T) {
	for _, c := range []struct{ setting, request, reply, want string }{
		{"", "ping\r\n", "pong", "pong\r\n"},
		{"", "ping\n", "pong", "pong\n"},
		{`"csv": {}`, "a;b\r\n1;2\r\n", `{"x":1,"y":2}`, "x;y\r\n1;2\r\n"},
	} {
		codec := codecFrom(t, c.setting)
		request := decode(codec.NewDecoder(), []byte(c.request))[0]
		if got, _ := codec.NewEncoder().AppendReply(nil, []byte(c.reply), request.Framing); string(got) != c.want {
			t.Errorf("%q is answered with %q", c.request, got)
		}
	}
}

func TestALargeFrameIsKnownEarlyAndNotHeld(t *testing.T) {
	announced := codecFrom(t, `"length_field": {"size": 8}`).NewDecoder()
	announced.Feed(bytes.Repeat([]byte{0xff}, 8))
	if _, ok := announced.Next(); ok || !errors.Is(announced.Overflow(), ErrTooLarge) {
		t.Errorf("the header alone gave %v", announced.Overflow())
	}
	decoder := codecFrom(t, `"lines": {"max_frame": 5000}`).NewDecoder()
	for i := range 100 {
		decoder.Feed(bytes.Repeat([]byte("x"), 4000))
		if _, ok := decoder.Next(); ok || (decoder.Overflow() != nil) != (i > 0) || len(decoder.held) > 5002 {
			t.Fatalf("after %d pieces it holds %d bytes, and says %v", i+1, len(decoder.held), decoder.Overflow())
		}
	}
	decoder.Feed([]byte("\nnext\n"))
	bad, _ := decoder.Next()
	next, _ := decoder.Next()
	if _, ok := decoder.Next(); ok || len(bad.Body) != excerptSize || string(next.Body) != "next" || decoder.Overflow() != nil {
		t.Errorf("got %d bytes, and then %q", len(bad.Body), next.Body)
	}
	if decoder.held != nil || decoder.data != nil {
		t.Error("an idle decoder holds a buffer")
	}
}

func TestAFrameIsTooLargeWithItsFirstExcessByte(t *testing.T) {
	for _, setting := range []string{`"lines": {"max_frame": 3}`, `"delimiter": {"delimiter": "\r\n\r\n", "max_frame": 3}`} {
		for input, large := range map[string]bool{"abc": false, "abc\r": false, "abcd": true, "abcd\r": true} {
			decoder := codecFrom(t, setting).NewDecoder()
			decoder.Feed([]byte(input))
			if _, ok := decoder.Next(); ok || (decoder.Overflow() != nil) != large {
				t.Errorf("%s: %q gave %v", setting, input, decoder.Overflow())
			}
		}
	}
}

func TestJSONMayStartWithAByteOrderMark(t *testing.T) {
	const marked = utf8Mark + "{\r\n\"a\": 1}"
	expectOutput(t, `"lines": {}`, "{\"a\":1}\n", marked)
	expectOutput(t, `"json": {}`, "{\"a\":1}\n", marked)
	expectOutput(t, plainCSV, "a\n1\n", marked)
}

func TestFilesMayBeUTF16(t *testing.T) {
	// U+0A0A has the byte of a line feed twice, and U+0122 that of a quote.
	long := `"` + strings.Repeat("x", 300) + `"`
	for setting, c := range map[string]struct{ text, want string }{
		`"lines": {"max_frame": 1000}`: {"é\u0a0a😀\r\n\r\n" + long + "\n" + strings.Repeat(long, 4) + "\nlast", "é\u0a0a😀|" + long + "|!|last|"},
		`"json": {}`:                   {"{\r\n\"\u0122\": " + long + "}\r\n12 [3]", "{\r\n\"\u0122\": " + long + "}|12|[3]|"},
	} {
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			codec, input := codecFrom(t, setting).ForFiles(), utf16(order, c.text)
			checkCuts(t, codec, []byte(input), []int{1})
			checkCuts(t, codec, []byte(input+"x"), []int{3, 2})
			got := ""
			for _, frame := range decode(codec.NewDecoder(), []byte(input)) {
				if frame.Err != nil {
					frame.Body = []byte("!")
				}
				got += string(frame.Body) + "|"
			}
			if got != c.want {
				t.Errorf("%s reads %q, not %q", setting, got, c.want)
			}
		}
	}
	expectFrames(t, `"lines": {}`, "\xff\xfe\x01\n", "1:\xff\xfe\x01")
}

func TestLinesOfAFileMayEndInCRAlone(t *testing.T) {
	for text, want := range map[string]string{
		"a\rb\r\rc\r":                 "1:a 2:b 4:c ",
		"\ra\rb":                      "2:a 3:b ",
		"a\r\r\nb\r\n":                "1:a 2:b ",
		"a\nb\rc\nd\re\r\n":           "1:a 2:b\rc 3:d\re ",
		"a\rfar too long a line\rb\r": "1:a 2:! 3:b ",
	} {
		for _, input := range []string{text, utf8Mark + text, utf16(unicode.LittleEndian, text), utf16(unicode.BigEndian, text)} {
			codec := codecFrom(t, `"lines": {"max_frame": 12}`).ForFiles()
			checkCuts(t, codec, []byte(input), []int{1})
			checkCuts(t, codec, []byte(input), []int{3, 2})
			got := ""
			for _, frame := range decode(codec.NewDecoder(), []byte(input)) {
				if frame.Err != nil {
					frame.Body = []byte("!")
				}
				got += fmt.Sprintf("%d:%s ", frame.Start.Lines+1, frame.Body)
			}
			if got != want {
				t.Errorf("%q is read as %q, not %q", input, got, want)
			}
		}
	}
	expectFrames(t, "", "a\rb\n", "1:a\rb")
}

func TestChecksSettings(t *testing.T) {
	for setting, name := range map[string]string{
		`{"delimiter": {"delimiter": ""}}`:         "codec.delimiter",
		`{"fixed": {"length": 9, "max_frame": 8}}`: "codec.length",
		`{"length_field": {"size": 5}}`:            "codec.size",
		`{"csv": {"delimiter": ";;"}}`:             "codec.delimiter",
		`{"csv": {"charset": "klingon"}}`:          "codec.charset",
		`{"csv": {"columns": ["a", "a"]}}`:         "codec.columns",
	} {
		config, _ := api.Decode[Config](api.Config{Fixed: []byte(setting)})
		if err, ok := errors.AsType[*api.SettingError](config.Check()); !ok || err.Name != name {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	const object = `{"id":"1234567","name":"Ada Lovelace","city":"London, UK","total":"1234.50"}` + "\n"
	for name, input := range map[string]string{
		"lines": strings.Repeat(object, 10_000),
		"json":  strings.Repeat(object, 10_000),
		"csv":   "id,name,city,total\n" + strings.Repeat("1234567,Ada Lovelace,\"London, UK\",1234.50\n", 10_000),
	} {
		b.Run(name, func(b *testing.B) {
			codec, data, frames := codecFrom(b, `"`+name+`": {}`), []byte(input), 0
			b.ReportAllocs()
			for b.Loop() {
				decoder := codec.NewDecoder()
				decoder.Feed(data)
				for _, ok := decoder.Next(); ok; _, ok = decoder.Next() {
					frames++
				}
			}
			b.ReportMetric(float64(frames)/b.Elapsed().Seconds(), "frames/s")
		})
	}
}
