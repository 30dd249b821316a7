package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rabbitmq/amqp091-go"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// largeBody is the size from which a message may be past the server's limit.
const largeBody = 1 << 20

// link is a publisher's connection, with a channel for each call under way.
type link struct {
	*connection
	mandatory bool

	mu     sync.Mutex
	idle   []*lane
	closed bool
}

// lane is a channel in confirm mode.
type lane struct {
	channel
	// returns has no buffer. The server returns a message before it confirms
	// it, so once all are confirmed, all returns have been received.
	returns chan amqp091.Return
	// proven holds the exchanges that have taken a message.
	proven map[string]bool
}

// start runs a call on a goroutine that close waits for. On a closed link no
// call waits, so there it needs none.
func (l *link) start(call func()) {
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.users.Go(call)
	}
	l.mu.Unlock()
	if closed {
		call()
	}
}

func (l *link) close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.connection.close()
}

func (l *link) take(ctx context.Context) (*lane, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	if last := len(l.idle) - 1; last >= 0 {
		defer l.mu.Unlock()
		taken := l.idle[last]
		l.idle = l.idle[:last]
		return taken, nil
	}
	l.mu.Unlock()
	ch, err := l.open()
	if err != nil {
		return nil, err
	}
	return &lane{ch, ch.NotifyReturn(make(chan amqp091.Return)), map[string]bool{}}, ch.Confirm(false)
}

func (l *link) give(used *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !used.IsClosed() {
		l.idle = append(l.idle, used)
	}
}

// publish returns each message's outcome. The server answers a bad message by
// closing the channel, and then those before it, which it may have routed, go
// unconfirmed and must be repeated. So one that is likely to be bad goes alone.
func (l *link) publish(ctx context.Context, batch []*outgoing) []error {
	outcomes := make([]error, len(batch))
	for done := 0; done < len(batch); {
		ln, err := l.take(ctx)
		if err != nil {
			for i := range outcomes[done:] {
				outcomes[done+i] = api.Unavailability(fmt.Errorf("opening a channel: %w", err), 0)
			}
			return outcomes
		}
		n := max(1, ln.plausible(batch[done:]))
		ln.send(batch[done:done+n], l.mandatory, outcomes[done:done+n])
		l.give(ln)
		done += n
	}
	return outcomes
}

// plausible counts the messages, from the first, that are unlikely to be refused.
func (ln *lane) plausible(batch []*outgoing) (n int) {
	for n < len(batch) && ln.proven[batch[n].exchange] && len(batch[n].Body) < largeBody {
		n++
	}
	return n
}

func (ln *lane) send(batch []*outgoing, mandatory bool, outcomes []error) {
	returned, settled := map[route]string{}, make(chan struct{})
	var collecting sync.WaitGroup
	collecting.Go(func() {
		for {
			select {
			case back, open := <-ln.returns:
				if !open {
					return
				}
				returned[route{back.Exchange, back.RoutingKey, back.MessageId}] = back.ReplyText
			case <-settled:
				return
			}
		}
	})
	confirmations := make([]*amqp091.DeferredConfirmation, 0, len(batch))
	var broken error
	for i := 0; i < len(batch) && broken == nil; i++ {
		var confirmation *amqp091.DeferredConfirmation
		if confirmation, broken = ln.PublishWithDeferredConfirm(batch[i].exchange, batch[i].key, mandatory && !batch[i].isDirectReply(), false, batch[i].Publishing); broken == nil {
			confirmations = append(confirmations, confirmation)
		}
	}
	for _, confirmation := range confirmations {
		confirmation.Wait()
	}
	close(settled)
	collecting.Wait()

	refusal := api.Unavailability(errors.New("RabbitMQ refused the message, as it does when a queue is full or has failed"), 0)
	if ln.IsClosed() {
		refusal = classify(ln.cause(), len(batch) == 1)
	} else if broken != nil {
		refusal = api.Unavailability(broken, 0)
	}
	for i, out := range batch {
		if i >= len(confirmations) || !confirmations[i].Acked() {
			outcomes[i] = refusal
			continue
		}
		ln.proven[out.exchange] = true
		if reason, back := returned[out.route]; back {
			outcomes[i] = fmt.Errorf("the exchange %q routes the key %q to no queue (%s)", out.exchange, out.key, reason)
		}
	}
}

// classify sorts the cause of a channel's end.
func classify(cause error, alone bool) error {
	err := fmt.Errorf("publishing: %w", cause)
	exception, _ := errors.AsType[*amqp091.Error](cause)
	if exception == nil || !exception.Server {
		return api.Unavailability(err, 0)
	}
	switch exception.Code {
	case amqp091.NotFound:
	case amqp091.PreconditionFailed, amqp091.ContentTooLarge:
		err = api.Reject(err)
	case amqp091.AccessRefused:
		err = api.Ambiguity(err)
	case amqp091.FrameError, amqp091.SyntaxError: // These end every channel of the connection.
		return sdk.Together(api.Reject(err))
	case amqp091.InternalError:
		return sdk.Together(api.Ambiguity(err))
	default:
		return api.Unavailability(err, 0)
	}
	if alone {
		return err
	}
	return sdk.Together(err)
}
