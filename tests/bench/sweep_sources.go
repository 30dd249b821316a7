package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
)

const echoCodecFlow = `source "tcp" "in" {
  listen = %q
  codec %q {
    %s
  }
  handler "reply" {}
}
`

// codecScenes echo frames, which reads and writes each.
func codecScenes() []scene {
	echo := func(name, codec string, a axis, settings func(size int) string, stream func(*stage) (head, frame string)) scene {
		flow := func(s *stage) string { return fmt.Sprintf(echoCodecFlow, s.port, codec, settings(s.size)) }
		return scene{a, flow, []step{{name: name, run: func(s *stage) error {
			head, frame := stream(s)
			if codec == "whole" {
				return s.each(func() error { return converse(s.port, head, frame, 1, repeats(head, frame, 1)) })
			}
			return s.repeat(func(count int) error {
				return s.timed(count, func() error { return converse(s.port, head, frame, count, repeats(head, frame, count)) })
			})
		}}}}
	}
	plain := func(codec, settings string, frame func(document string) string) scene {
		return echo("codec "+codec, codec, payloads, always[int](settings), func(s *stage) (string, string) { return "", frame(s.document()) })
	}
	ending := func(end string) func(string) string { return func(document string) string { return document + end } }
	return []scene{
		plain("lines", "", ending("\n")),
		plain("json", "", ending("\n")),
		plain("delimiter", `delimiter = "\r\n\r\n"`, ending("\r\n\r\n")),
		plain("length_field", "", framed),
		plain("whole", "", identity),
		echo("codec fixed", "fixed", payloads, func(size int) string { return fmt.Sprint("length = ", size) },
			func(s *stage) (string, string) { return "", strings.Repeat("x", s.size) }),
		echo("codec csv", "csv", payloads, always[int](""),
			func(s *stage) (string, string) { return "id,note\n", `7,"a, ""b"" ` + line(s.size) + "\"\n" }),
		echo("codec csv", "csv", tenfold("columns", 20), always[int](""), func(s *stage) (string, string) {
			row := strings.Join(listOf(s.size, word), ",") + "\n"
			return row, row
		}),
	}
}

const copyFlow = `source "file" "in" {
  paths      = ["in/*"]
  auto_start = false
  handler "file" { path = "out" }
}
`

// copying times a file source on files of lines, as count things.
func (s *stage) copying(files, lines, count int) error {
	line := s.document() + "\n"
	status, err := s.api.Status(s.trial.ctx)
	err = cmp.Or(err, os.MkdirAll(s.trial.path("in"), 0o755), s.trial.write("out", ""), times(files, func(i int) error {
		return s.trial.write(fmt.Sprintf("in/%d-%d", s.size, i), strings.Repeat(line, lines))
	}))
	if err != nil {
		return err
	}
	total := status.Sources["in"].Processed + int64(files*lines)
	err = s.timed(count, func() error {
		return cmp.Or(s.api.Start(s.trial.ctx, "source.in"), s.until(func(status control.Status) int64 { return total - status.Sources["in"].Processed }))
	})
	written, readErr := os.ReadFile(s.trial.path("out"))
	return cmp.Or(err, readErr, repeats("", line, files*lines)(strings.NewReader(string(written))), s.api.Stop(s.trial.ctx, "source.in"))
}

func sourceScenes() []scene {
	replying := func(kind string) func(*stage) string {
		return func(s *stage) string {
			return fmt.Sprintf("source %q \"in\" {\nlisten = %q\nhandler \"reply\" {}\n}", kind, s.port)
		}
	}
	posting := func(path func(*stage) string) func(*stage) error {
		return func(s *stage) error {
			body := s.document()
			return s.each(func() error {
				answer, err := s.fetch(s.port, "POST "+path(s), []byte(body))
				return cmp.Or(err, same(answer, body))
			})
		}
	}
	return []scene{
		{payloads, replying("http"), []step{{name: "source http", run: posting(always[*stage]("/"))}}},
		{payloads, replying("tcp"), []step{{name: "source tcp, a line at a time", run: pingPong("tcp")}}},
		{payloads, always[*stage](copyFlow), []step{{name: "source file, to a file", run: func(s *stage) error {
			return s.copying(1, 4*s.batch(), 4*s.batch())
		}}}},
		{payloads, nil, []step{{name: "source stdin, to stdout", run: pipe}}},
		// A datagram has at most 64 KiB.
		{axis{inBytes, []int{100, 10_000, 40_000}}, replying("udp"), []step{{name: "source udp", run: pingPong("udp")}}},
		{tenfold("files", 10), func(s *stage) string { return fmt.Sprintf("%s# for %d files\n", copyFlow, s.size) }, []step{{name: "source file, a line in each", run: func(s *stage) error {
			return cmp.Or(os.RemoveAll(s.trial.path("in")), s.copying(s.size, 1, 1))
		}}}},
		{tenfold("sources", 5), func(s *stage) string {
			return numbered(s.size, "source \"http\" \"s%[1]d\" {\nlisten = \""+s.port+"\"\npath = \"/%[1]d/{id}\"\nhandler \"reply\" {}\n}\n")
		}, []step{
			{name: "source http, on one port", flat: true, run: posting(func(s *stage) string { return fmt.Sprintf("/%d/x", s.size-1) })},
			{name: "command run, to ready", run: restart},
		}},
	}
}

func pingPong(network string) func(*stage) error {
	return func(s *stage) error {
		conn, err := net.Dial(network, s.port)
		if err != nil {
			return err
		}
		defer conn.Close()
		sent := []byte(line(s.size) + "\n")
		reply := make([]byte, len(sent))
		return cmp.Or(conn.SetDeadline(time.Now().Add(patience)), s.each(func() error {
			if _, err := conn.Write(sent); err != nil {
				return err
			}
			_, err := io.ReadFull(conn, reply)
			return cmp.Or(err, same(string(reply), string(sent)))
		}))
	}
}

func pipe(s *stage) error {
	count := 8 * s.batch()
	lines := strings.Repeat(s.document()+"\n", count)
	s.trial.stdin = strings.NewReader(lines)
	return cmp.Or(s.trial.write("flow.hcl", "source \"stdin\" \"in\" {\nhandler \"stdout\" {}\n}"), s.timed(count, func() error {
		printed, err := s.command("run", "flow.hcl", "--until-idle", "--api", s.port)
		return cmp.Or(err, same(printed, lines))
	}))
}
