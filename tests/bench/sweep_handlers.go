package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/flowd/flowd/runtime/control"
)

func handlerScenes() []scene {
	const schema = `{ type = "object", required = ["items"], properties = { items = { type = "array", items = {
	  type = "object", properties = { id = { type = "integer" }, total = { type = "number", minimum = 0 }, placed_at = { format = "date-time" } } } } } }`
	with := func(blocks string, t trip) trip {
		t.blocks += blocks
		return t
	}
	shouting := with(`plugin "upper" {}`, trip{chain: `handler "upper.upper" {}`, payloads: func(s *stage) (string, string) {
		return prose(s.size), strings.ToUpper(prose(s.size))
	}})
	failing := onDocument(`on_error {
	  handler "reply" {}
	  handler "recover" {}
	}
	handler "fail" { message = text }`)
	return append([]scene{
		onDocument("").scene("handler reply"),
		onDocument(`handler "set" { body = { items = [for item in body.items : merge(item, {})] } }`).scene("handler set"),
		onDocument(`handler "filter" { keep = body.items[0] != null }`).scene("handler filter"),
		onDocument(`handler "validate" {` + "\nschema = " + schema + "\n}").scene("handler validate"),
		onDocument(`handler "throttle" { rate = "1000000000/s" }`).scene("handler throttle"),
		onDocument(`handler "exec" { command = ["cat"] }`).scene("handler exec"),
		onDocument(`handler "switch" {
		  case {
		    when = body.items == null
		    handler "fail" {}
		  }
		}`).scene("handler switch"),
		with(`chain "c" {
		  handler "set" { text = text }
		}`, onDocument(`handler "call" { chain = chain.c }`)).scene("handler call"),
		with(`queue "questions" {}
		listener "answer" {
		  from = queue.questions
		  handler "reply" {}
		}`, onDocument(`handler "request" { to = queue.questions }`)).scene("handler request"),
		failing.scene("handler fail"),
		failing.scene("handler recover"),
		shouting.scene("a plugin's handler, in the daemon"),
		httpScene(), socketScene(), closeScene(), againScene(),
	}, append(formatScenes(), storingScenes()...)...)
}

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text) // A buffer takes all.
	_ = writer.Close()
	return packed.String()
}

func gunzip(packed string) (string, error) {
	reader, err := gzip.NewReader(strings.NewReader(packed))
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(reader)
	return string(plain), err
}

// tableTrip turns CSV into its rows.
func tableTrip(chain string) trip {
	return trip{chain: chain, payloads: func(s *stage) (string, string) {
		text, rows := table(s.size)
		return text, asJSON(rows)
	}}
}

func formatScenes() (all []scene) {
	ofDocument := func(encode func(string) string) func(*stage) (string, string) {
		return func(s *stage) (string, string) { return encode(s.document()), s.document() }
	}
	for _, format := range []struct {
		name string
		// forms gives an encoded payload, and the same one decoded.
		forms func(*stage) (encoded, decoded string)
		// decode is set where more than one encoding is right.
		decode func(string) (string, error)
	}{
		{name: "csv", forms: tableTrip("").payloads},
		{name: "form", forms: func(s *stage) (string, string) {
			keys := fields(s.size)
			return strings.Join(convert(keys, func(key string) string { return key + "=" + key }), "&"), asJSON(keys)
		}},
		{name: "base64", forms: ofDocument(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) })},
		{"gzip", ofDocument(gzipped), gunzip},
		{"zstd", ofDocument(func(s string) string { return string(zstd.EncodeTo(nil, []byte(s))) }), func(s string) (string, error) {
			plain, err := zstd.DecodeTo(nil, []byte(s))
			return string(plain), err
		}},
	} {
		chain := `handler %q { format = "` + format.name + `" }`
		decoding := trip{chain: fmt.Sprintf(chain, "decode"), payloads: format.forms}
		encoding := trip{chain: fmt.Sprintf(chain, "encode"), undo: format.decode, payloads: func(s *stage) (string, string) {
			encoded, decoded := format.forms(s)
			if format.decode != nil {
				return decoded, decoded
			}
			return decoded, encoded
		}}
		all = append(all, decoding.scene("handler decode, "+format.name), encoding.scene("handler encode, "+format.name))
	}
	return all
}

// sending is a trip that leaves each message in queue.out.
func sending(chain string) trip {
	t := onDocument(chain)
	t.blocks, t.then = `queue "out" {}`, func(s *stage, in string, count int) error { return s.drain(outQueue, in, count) }
	return t
}

// writing is a trip that appends each message to a file. line gives what is written for one.
func writing(chain, file string, line func(in string) string) trip {
	t := onDocument(chain)
	t.then = func(s *stage, in string, count int) error {
		written, err := os.ReadFile(s.trial.path(file))
		return cmp.Or(err, same(bytes.Count(written, []byte(line(in))), count), os.Truncate(s.trial.path(file), 0))
	}
	return t
}

func storingScenes() []scene {
	const send = `handler "send" { to = queue.out }`
	wholeLine := func(in string) string { return in + "\n" }
	deadline := func(after string) string {
		return fmt.Sprintf("\n"+`trigger "deadline" "due" {
		  after = %q
		  %s
		}`, after, send)
	}
	const arm = `handler "arm" {
	  trigger = trigger.due
	  key     = msg.id
	}` + "\n"
	armed := func(each int) func(*stage, string, int) error {
		var total int64
		return func(s *stage, _ string, count int) error {
			total += int64(each * count)
			status, err := s.api.Status(s.trial.ctx)
			return cmp.Or(err, same(status.Triggers["due"].Armed, total))
		}
	}
	arming, disarming, firing := sending(arm), sending(arm+strings.Replace(arm, "arm", "disarm", 1)), sending(arm)
	arming.blocks, arming.then = arming.blocks+deadline("1h"), armed(1)
	disarming.blocks, disarming.then = arming.blocks, armed(0)
	firing.blocks += deadline("1ms")
	firing.then, firing.wait = nil, firing.then

	splitting := sending("")
	splitting.after = `handler "split" { items = body.items }` + "\n" + send
	splitting.then = func(s *stage, _ string, count int) error {
		parts := s.records(s.size)
		return s.drainEach(outQueue, count*len(parts), func(i int) string { return string(parts[i%len(parts)]) })
	}
	gathering := sending("")
	gathering.after = `handler "aggregate" {
	  count = 100
	  wait  = "20ms"
	}
	handler "split" { items = body }
	` + send
	gathering.then, gathering.wait = nil, gathering.then

	remembering := trip{
		chain: `handler "remember" { values = { last = byteslice(text, 0, min(bytelength(text), 999000)) } }
		handler "set" { text = state.last }`,
		payloads: func(s *stage) (string, string) {
			text := strings.Join(words(s.size*11/9), " ")
			return text, text[:min(len(text), 999_000)]
		},
	}
	return []scene{
		sending(send).scene("handler send"),
		sending(`handler "send" {
		  to = queue.out
		  id = uuid()
		}`).scene("handler send, with an id"),
		sending(`handler "dedupe" { key = "${msg.id}${text}" }` + "\n" + send).scene("handler dedupe, then send"),
		splitting.scene("handler split, then send"),
		gathering.scene("handler aggregate, then split and send"),
		remembering.scene("handler remember"),
		arming.scene("handler arm"),
		disarming.scene("handler disarm, after arm"),
		firing.scene("trigger deadline, with arm, send and a receive"),
		writing(`handler "file" { path = "out" }`, "out", wholeLine).scene("handler file"),
		writing(`handler "stdout" {}`, "flowd.log", wholeLine).scene("handler stdout"),
		writing(`handler "log" {}`, "flowd.log", always[string](`{\"items\":`)).scene("handler log"),
	}
}

func httpScene() scene {
	t := onDocument("")
	flow := func(s *stage) string {
		t.chain = fmt.Sprintf(`handler "http" { url = "http://%s/" }`, s.peer)
		return t.flow(s)
	}
	return scene{payloads, flow, []step{{name: "handler http", run: func(s *stage) error {
		listener, err := net.Listen("tcp", s.peer)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // The reply shows any fault.
			_, _ = w.Write(body)
		})}
		var serving errgroup.Group
		serving.Go(func() error { return server.Serve(listener) })
		err = errors.Join(t.run(s), server.Close())
		_ = serving.Wait() // It says only that it was closed.
		return err
	}}}}
}

// socketScene writes to a second source of the same daemon, which appends to a file.
func socketScene() scene {
	t := writing("", "out", func(in string) string { return in + "\n" })
	var sent int64
	t.wait = func(s *stage, _ string, count int) error {
		sent += int64(count)
		return s.until(func(status control.Status) int64 { return sent - status.Sources["peer"].Processed })
	}
	return scene{payloads, func(s *stage) string {
		t.chain = fmt.Sprintf(`handler "socket" { address = %q }`, s.peer)
		t.blocks = fmt.Sprintf(`source "tcp" "peer" {
		  listen = %q
		  handler "file" { path = "out" }
		}`, s.peer)
		return t.flow(s)
	}, []step{{name: "handler socket, to a tcp source and a file", run: t.run}}}
}

func closeScene() scene {
	return scene{payloads, trip{chain: `handler "close" {}`}.flow, []step{{name: "handler close", run: func(s *stage) error {
		frame := framed(s.document())
		// The second frame must get no reply.
		return s.each(func() error { return converse(s.port, frame, framed("x"), 1, repeats(frame, "", 0)) })
	}}}}
}

// againScene pages through a count, with the payload of a deadline.
func againScene() scene {
	const pages = 10
	t := sending(`handler "arm" {
	  trigger = trigger.pages
	  key     = msg.id
	}`)
	t.blocks += fmt.Sprintf(`
	trigger "deadline" "pages" {
	  after = "1ms"
	  handler "again" { when = !endswith(msg.id, "+%d") }
	  handler "send" { to = queue.out }
	}`, pages-1)
	t.then, t.wait = nil, func(s *stage, in string, count int) error { return s.drain(outQueue, in, count*pages) }
	return t.scene("handler again, for ten runs with a send and a receive")
}
