package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

func tapCommand() *cobra.Command {
	var request control.Tap
	var count uint
	cmd := &cobra.Command{
		Use:   "tap TARGET",
		Short: "Watch messages go by, without consuming or slowing them",
		Long: `Print the messages that are sent to a queue or topic, or each message's way
through the handlers of a listener, source or trigger, until Ctrl-C.

A tap never holds a message up. What is past --rate, or comes faster than it can
be printed, is left out, and counted on standard error. Secrets are hidden.`,
		Example: `  flowd tap listener.price
  flowd tap queue.orders --selector "region = 'eu'" --count 10
  flowd tap source.shop --json | jq 'select(.outcome != "ok")'`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.Target, err = parseRef(args[0], model.KindQueue, model.KindTopic, model.KindListener, model.KindSource, model.KindTrigger)
			if err != nil {
				return err
			}
			if request.Rate < 1 || request.Rate > control.MaxTapRate {
				return fmt.Errorf("--rate %d is not from 1 to %d", request.Rate, control.MaxTapRate)
			}
			return runTap(cmd, request, count)
		},
	}
	cmd.Flags().UintVarP(&count, "count", "n", 0, "end after this many messages")
	cmd.Flags().IntVar(&request.Rate, "rate", control.DefaultTapRate, "show at most this many messages a second")
	selectorFlag(cmd, &request.Selector)
	jsonFlag(cmd)
	return cmd
}

func runTap(cmd *cobra.Command, request control.Tap, count uint) error {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	out, shown := newScreen(cmd.OutOrStdout()), uint(0)
	for event, err := range daemonClient(cmd).Tap(ctx, request) {
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case event.Event == control.TapStarted:
			fmt.Fprintf(cmd.ErrOrStderr(), "Tapping %s. Ctrl-C ends it.\n", request.Target)
			continue
		case event.Event == control.TapMissed:
			fmt.Fprintf(cmd.ErrOrStderr(), "(%s left out, so as not to slow the flow)\n", plural(int(event.Missed), "message"))
			continue
		case wantsJSON(cmd):
			err = out.json(event)
		default:
			_, err = fmt.Fprint(out, describeTapped(event))
		}
		if shown++; err != nil || shown == count {
			return err
		}
	}
	return errors.New("the daemon ended the tap")
}

// tapPage is a tapped message in words. It is for people, so it is inert in a
// pipe too, and no text of a message can pass for a line of its own.
type tapPage struct{ strings.Builder }

func describeTapped(event wire.TapEvent) string {
	var page tapPage
	head := []string{event.At.Local().Format("15:04:05.000"), event.Message.ID, event.Chain, event.Outcome}
	if event.Message.Attempt > 1 {
		head = append(head, fmt.Sprint("attempt ", event.Message.Attempt))
	}
	page.line(0, head...)
	page.message(1, "", event.Message)
	explained := event.Error == ""
	for _, step := range event.Steps {
		page.step(step)
		explained = explained || step.Error == event.Error
	}
	if event.MoreSteps > 0 {
		page.line(1, "… and "+plural(event.MoreSteps, "more step"))
	}
	if !explained {
		page.line(1, "error: "+event.Error)
	}
	return page.String()
}

func (p *tapPage) step(step wire.Step) {
	words := []string{"> " + step.Handler, step.Outcome}
	for _, to := range step.Sends {
		words = append(words, "to "+string(to))
	}
	if step.Parts > 0 {
		words = append(words, plural(step.Parts, "part"))
	}
	if took := time.Duration(step.TookMillis * float64(time.Millisecond)); took >= time.Millisecond {
		words = append(words, took.Round(100*time.Microsecond).String())
	}
	p.line(step.Depth+1, append(words, "("+step.Position+")")...)
	p.message(step.Depth+2, "before: ", step.Before)
	p.message(step.Depth+2, "after: ", step.After)
	p.message(step.Depth+2, "result: ", step.Result)
	if step.Error != "" {
		p.line(step.Depth+2, "error: "+step.Error)
	}
}

func (p *tapPage) message(depth int, label string, m *wire.Excerpt) {
	if m == nil {
		return
	}
	body := cmp.Or(m.Payload(), "(empty)")
	if m.Truncated {
		body += "… (" + humanize.IBytes(uint64(m.Size)) + " in all)"
	}
	p.line(depth, label+body)
	var headers []string
	for _, header := range m.AllHeaders() {
		headers = append(headers, header.Name+"="+header.Value)
	}
	if headers != nil {
		p.line(depth, strings.Repeat(" ", len(label))+"headers: "+strings.Join(headers, ", "))
	}
}

func (p *tapPage) line(depth int, words ...string) {
	p.WriteString(strings.Repeat("  ", depth))
	for i, word := range words {
		if i > 0 && word != "" {
			p.WriteString("  ")
		}
		p.WriteString(inert(word))
	}
	p.WriteByte('\n')
}
