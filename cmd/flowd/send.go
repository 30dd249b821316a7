package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// largestMessage is the most that a daemon's max_message_size can be.
const largestMessage api.Size = 32 << 20

// sender sends messages that differ only in their bodies.
type sender struct {
	daemon   *client.Client
	to       model.Ref
	template control.Outgoing
	// wait is how long a full destination may take to make room.
	wait time.Duration
}

func sendCommand() *cobra.Command {
	var (
		s        sender
		lines    string
		headers  []string
		priority int
	)
	cmd := &cobra.Command{
		Use:   "send DEST [BODY]",
		Short: "Send a message, or one for each line of a file",
		Long:  "Send a message to a queue or topic, and return once it is on disk.\nWithout BODY or --lines, all of standard input is one message.",
		Example: `  flowd send queue.orders '{"id": 1}' --header region=eu
  flowd send topic.images < photo.jpg
  flowd send queue.orders --lines orders.jsonl --id import-7 --wait 1m`,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			s.daemon = daemonClient(cmd)
			if s.to, err = parseDestination(args[0]); err != nil {
				return err
			}
			for _, header := range headers {
				name, value, ok := strings.Cut(header, "=")
				if !ok || name == "" {
					return fmt.Errorf("--header %q must be written NAME=VALUE", header)
				}
				s.template.Headers = s.template.Headers.With(name, value)
			}
			if strings.ContainsFunc(s.template.ID+s.template.CorrelationID+s.template.ReplyTo, unicode.IsControl) {
				return errors.New("--id, --correlation-id and --reply-to cannot hold control characters")
			}
			if cmd.Flags().Changed("priority") {
				if priority < 0 || priority > 9 {
					return fmt.Errorf("--priority %d is not from 0 to 9", priority)
				}
				s.template.Priority = &priority
			}
			switch {
			case lines == "":
				return s.sendOne(cmd, args[1:])
			case len(args) > 1:
				return errors.New("give either BODY or --lines, not both")
			}
			return s.sendLines(cmd, lines)
		},
	}
	flags := cmd.Flags()
	flags.Var((*filledFlag)(&lines), "lines", "send each line of this `file` that is not empty; - is standard input")
	flags.StringArrayVarP(&headers, "header", "H", nil, "a header, as `NAME=VALUE`; may be repeated")
	flags.Var((*durationFlag)(&s.template.Delay), "delay", "deliver it only after this long")
	flags.Var((*durationFlag)(&s.template.TTL), "ttl", "make it a dead letter if it still waits after this long")
	flags.IntVar(&priority, "priority", api.DefaultPriority, "from 0 to 9; higher goes first where the destination has priorities")
	flags.Var((*filledFlag)(&s.template.ID), "id", "its `id`, by which a repeat is dropped; lines get ID/0, ID/1 and so on")
	flags.StringVar(&s.template.CorrelationID, "correlation-id", "", "the `id` that a reply will carry")
	flags.StringVar(&s.template.ReplyTo, "reply-to", "", "the `destination` for replies")
	flags.Var((*waitFlag)(&s.wait), "wait", `while the destination is full, keep trying for this long, or "forever"`)
	jsonFlag(cmd)
	return cmd
}

func (s *sender) sendOne(cmd *cobra.Command, body []string) (err error) {
	message := s.template
	if len(body) > 0 {
		message.Body = []byte(body[0])
	} else if message.Body, err = readBody(cmd); err != nil {
		return err
	}
	var id string
	err = s.whileFull(cmd.Context(), func() (err error) {
		id, err = s.daemon.Publish(cmd.Context(), s.to, message)
		return err
	})
	if err != nil {
		return err
	}
	return result(cmd, wire.Published{Count: 1, ID: id}, fmt.Sprintf("Sent %s to %s.", id, s.to))
}

func readBody(cmd *cobra.Command) ([]byte, error) {
	if isTerminal(cmd.InOrStdin()) {
		cmd.PrintErrln("Type the message, and end it with Ctrl-D.")
	}
	body, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), int64(largestMessage)+1))
	if len(body) > int(largestMessage) {
		return nil, fmt.Errorf("standard input is larger than %s, which no message can be; for a message a line, use --lines -", largestMessage)
	}
	return body, err
}

// whileFull calls publish until the destination has room or s.wait is over.
func (s *sender) whileFull(ctx context.Context, publish func() error) error {
	began := time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := publish()
		switch {
		case !errors.Is(err, control.ErrFull):
			return err
		case s.wait == 0:
			return fmt.Errorf("%w; to wait for room, add --wait 1m or --wait forever", err)
		case s.wait != control.Forever && time.Since(began) >= s.wait:
			return fmt.Errorf("%w, still after %s", err, s.wait)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("interrupted while waiting for room: %w", err)
		}
	}
}
