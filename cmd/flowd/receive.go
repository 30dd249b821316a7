package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// receiveBatch is the most messages that are borrowed at a time.
const receiveBatch = 1000

type receiver struct {
	daemon  *client.Client
	request control.Receive
	out     screen
	json    bool
}

func receiveCommand() *cobra.Command {
	r := receiver{request: control.Receive{Wait: control.Forever, Lease: control.DefaultLease}}
	var count uint
	cmd := &cobra.Command{
		Use:   "receive DEST",
		Short: "Take messages and print their bodies",
		Long: `Print the bodies of a queue's or subscription's messages, a line each, and acknowledge them once printed.
It ends at --count, after --wait with nothing new, or with Ctrl-C.
A subscription that does not exist is made, and keeps messages until "flowd delete" removes it.`,
		Example: `  flowd receive queue.orders --count 1
  flowd receive queue.orders --wait 2s --selector "region = 'eu'" > eu.jsonl
  flowd receive topic.priced --subscription audit --json`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			r.daemon, r.out, r.json = daemonClient(cmd), newScreen(cmd.OutOrStdout()), wantsJSON(cmd)
			if r.request.From, err = parseDestination(args[0]); err != nil {
				return err
			}
			switch topic := r.request.From.Kind() == model.KindTopic; {
			case topic && r.request.Subscription == "":
				return fmt.Errorf("%s is a topic: name a subscription to it with --subscription", r.request.From)
			case !topic && r.request.Subscription != "":
				return fmt.Errorf("%s is a queue, which has no subscriptions: leave out --subscription", r.request.From)
			case !cmd.Flags().Changed("count"):
				count = ^uint(0)
			}
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			// A closed pipe must be an error, not death, to give the messages back.
			brokenPipe := make(chan os.Signal, 1)
			signal.Notify(brokenPipe, syscall.SIGPIPE)
			defer signal.Stop(brokenPipe)
			bar := showPrinted(cmd, int64(count))
			defer bar.stop()
			return r.run(ctx, count, bar)
		},
	}
	cmd.Flags().UintVarP(&count, "count", "n", 0, "end after this many messages")
	cmd.Flags().Var((*waitFlag)(&r.request.Wait), "wait", "end after this long with nothing new; 0 takes only what is there")
	selectorFlag(cmd, &r.request.Selector)
	subscriptionFlag(cmd, &r.request.Subscription)
	jsonFlag(cmd)
	return cmd
}

func (r *receiver) run(ctx context.Context, count uint, bar *progress) error {
	for count > 0 && ctx.Err() == nil {
		r.request.Max = int(min(count, receiveBatch))
		batch, err := r.daemon.Receive(ctx, r.request)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if len(batch) == 0 {
			break
		}
		if err := r.deliver(context.WithoutCancel(ctx), batch); err != nil {
			return err
		}
		count -= uint(len(batch))
		bar.add(len(batch))
	}
	return nil
}

// deliver prints a batch, acknowledges the messages that were printed whole,
// and gives back the rest.
func (r *receiver) deliver(ctx context.Context, batch []wire.Delivery) error {
	var text bytes.Buffer
	page := screen{&text, r.out.terminal}
	receipts, ends := make([]string, len(batch)), make([]int, len(batch))
	for i, message := range batch {
		// The receipt is spent once the message is printed, so it is not shown.
		receipts[i], message.Receipt = message.Receipt, ""
		var err error
		if r.json {
			err = page.json(message)
		} else {
			err = page.line(message.Payload())
		}
		if err != nil {
			return err
		}
		ends[i] = text.Len()
	}

	release := r.keepLeases(ctx, receipts)
	written, writeErr := r.out.Write(text.Bytes())
	release()
	printed, _ := slices.BinarySearch(ends, written+1)
	ackErr := r.daemon.Ack(ctx, receipts[:printed])
	if ackErr != nil {
		ackErr = fmt.Errorf("the last %s printed may be delivered again: %w", plural(printed, "message"), ackErr)
	}
	return errors.Join(writeErr, ackErr, r.daemon.Nack(ctx, receipts[printed:]))
}

// keepLeases renews leases until release is called, as a slow reader of the
// output can hold up a write for longer than they last.
func (r *receiver) keepLeases(ctx context.Context, receipts []string) (release func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(r.request.Lease / 3):
				// If a lease is lost, the acknowledgement reports it.
				_ = r.daemon.Extend(ctx, receipts, r.request.Lease)
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}
