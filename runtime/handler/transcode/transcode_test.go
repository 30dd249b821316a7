package transcode

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func with(t testing.TB, kind api.HandlerType, format string) handlertest.Handler {
	return handlertest.Start(t, kind, handlertest.Settings{"format": format})
}

// streamed compresses as a pipe does, with no size announced.
func streamed(format, text string) string {
	var packed bytes.Buffer
	var writer interface {
		io.WriteCloser
		Flush() error
	} = gzip.NewWriter(&packed)
	if format == "zstd" {
		writer, _ = zstd.NewWriter(&packed, zstd.WithWindowSize(zstdWindow))
	}
	_, _ = io.WriteString(writer, text)
	_, _ = writer.Flush(), writer.Close()
	return packed.String()
}

func TestConversions(t *testing.T) {
	for _, c := range []struct {
		kind             api.HandlerType
		format, in, want string
	}{
		{Decode(), "form", "z=1&a=x+y%26%C3%A9&z=2&&e&s=a;<b>\r\n", `{"z":["1","2"],"a":"x y&é","e":"","s":"a;<b>"}`},
		{Decode(), "form", "", `{}`},
		{Decode(), "csv", "\ufeffid;note\r\n1;a,b\r\n\r\n", `[{"id":"1","note":"a,b"}]`},
		{Encode(), "csv", `[{"id":1,"note":"=A1"},{"id":-5}]`, "id,note\n1,'=A1\n-5,\n"},
		{Encode(), "form", `{"z":[1,true],"a b":"x&é","n":12345678901234567890.10,"e":null,"l":[]}`, "z=1&z=true&a+b=x%26%C3%A9&n=12345678901234567890.10&e="},
		{Decode(), "base64", "\ufeff+/8\r\n=\r\n", "\xfb\xff"},
		{Decode(), "base64", "-_8", "\xfb\xff"},
		{Encode(), "base64", "\xfb\xff", "+/8="},
		{Decode(), "gzip", streamed("gzip", "a") + streamed("gzip", "b"), "ab"},
		{Decode(), "zstd", streamed("zstd", "a") + streamed("zstd", "b"), "ab"},
	} {
		if got, err := with(t, c.kind, c.format).Run(t.Context(), c.in); err != nil || string(got.Body) != c.want {
			t.Errorf("%s %s of %q gave %q and %v", c.kind.Spec.Name, c.format, c.in, got.Body, err)
		}
	}
}

func TestRejections(t *testing.T) {
	const tooLarge = "larger than max_message_size, 1MiB"
	over := strings.Repeat("0", handlertest.MaxMessageSize+1)
	for _, c := range []struct {
		kind             api.HandlerType
		format, in, want string
	}{
		{Decode(), "csv", "a,b\n1,2\n1,2,3\n", "line 3"},
		{Decode(), "form", "a=%zz", `"a" is not`},
		{Decode(), "form", "a=%E9", "UTF-8"},
		{Decode(), "form", `{"a":1}`, "is JSON"},
		{Decode(), "form", strings.Repeat("a&", maxFields), "more than"},
		{Encode(), "form", `[1]`, "not a JSON object"},
		{Encode(), "form", `{"a":{"b":1}}`, `"a" is nested`},
		{Encode(), "form", `{"a":[[1]]}`, `"a" is nested`},
		{Encode(), "form", `{"` + over[:100_000] + `":[` + strings.Repeat("1,", 100_000) + `1]}`, tooLarge},
		{Decode(), "base64", "a*b", "illegal"},
		{Encode(), "base64", over[:900_000], tooLarge},
		{Decode(), "gzip", "", "empty"},
		{Decode(), "gzip", "this is plain text", "header"},
		{Decode(), "gzip", streamed("gzip", "abc")[:20], "cut short"},
		{Decode(), "gzip", streamed("gzip", over), tooLarge},
		{Decode(), "zstd", "", "empty"},
		{Decode(), "zstd", streamed("zstd", over), tooLarge},
		{Decode(), "zstd", strings.Repeat(streamed("zstd", over), 10_000), tooLarge},
	} {
		got, err := with(t, c.kind, c.format).Run(t.Context(), c.in)
		handlertest.WantFailure(t, err, api.Rejected, c.want)
		if string(got.Body) != c.in {
			t.Errorf("%v changed the payload", err)
		}
	}
}

func TestCSVBlock(t *testing.T) {
	settings := handlertest.Settings{"format": "csv", "csv": handlertest.Settings{"delimiter": ";", "header": false}}
	if got, err := handlertest.Start(t, Encode(), settings).Run(t.Context(), `{"a":1,"b":2}`); err != nil || string(got.Body) != "1;2\n" {
		t.Errorf("got %q and %v", got.Body, err)
	}
	settings["format"] = "gzip"
	handlertest.WantError(t, Decode().Check(handlertest.Config(Decode().Component, settings)), "remove it")
}

func TestReplies(t *testing.T) {
	for _, replies := range []bool{false, true} {
		decode := handlertest.Start(t, Decode(), handlertest.Settings{"format": "gzip", "replies": replies})
		reply := &api.Message{Body: []byte("pong")}
		decode.HandleReplies(t.Context(), []*api.Call{{Message: reply}})
		if encoding, _ := reply.Headers.Get("Content-Encoding"); (encoding == "gzip") != replies || (string(reply.Body) != "pong") != replies {
			t.Errorf("with replies = %v the reply is %+v", replies, reply)
		}
		if replies {
			decode.Handle(t.Context(), []*api.Call{{Message: reply}})
			if string(reply.Body) != "pong" || !slices.Equal(reply.Headers, api.Headers{{Name: "Content-Type", Value: "text/plain; charset=utf-8"}}) {
				t.Errorf("decoded again, the reply is %+v", reply)
			}
		}
	}
}

func FuzzBytesComeBack(f *testing.F) {
	f.Add("")
	f.Add("\x00\xff text\r\n")
	var pairs [][2]handlertest.Handler
	for _, format := range []string{"gzip", "zstd", "base64"} {
		pairs = append(pairs, [2]handlertest.Handler{with(f, Encode(), format), with(f, Decode(), format)})
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, pair := range pairs {
			packed, err := pair[0].Run(t.Context(), body)
			if err != nil {
				t.Skip("too large")
			}
			if plain, err := pair[1].Run(t.Context(), string(packed.Body)); err != nil || string(plain.Body) != body {
				t.Errorf("%q came back as %q and %v", body, plain.Body, err)
			}
		}
	})
}

func FuzzForm(f *testing.F) {
	f.Add([]byte("a=1&b=%22%00&a=+"))
	f.Fuzz(func(t *testing.T, body []byte) {
		object, err := form{}.decode(body, 1<<30)
		if err != nil {
			return
		}
		pairs, err := form{}.encode(object, 1<<30)
		if err != nil || !json.Valid(object) {
			t.Fatalf("%q gave %s and %v", body, object, err)
		}
		if again, err := (form{}).decode(pairs, 1<<30); !bytes.Equal(again, object) {
			t.Errorf("%s came back as %s and %v", object, again, err)
		}
	})
}
