package client

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// Publish stores a message, and returns its id once it is on disk.
func (c *Client) Publish(ctx context.Context, to model.Ref, message control.Outgoing) (string, error) {
	var published wire.Published
	err := c.do(ctx, request{
		method: http.MethodPost, path: pathOf(to) + "/messages", header: wire.RequestHeader(message), body: message.Body,
	}, &published)
	return published.ID, err
}

// PublishLines stores a message like template for each line, all or none. The
// lines are not empty and hold no line feed. Offset is how many messages were
// sent before them under template's id.
func (c *Client) PublishLines(ctx context.Context, to model.Ref, template control.Outgoing, lines [][]byte, offset int) error {
	// With CRLF between them, a line that itself ends in CR keeps it.
	const end = "\r\n"
	return c.do(ctx, request{
		method: http.MethodPost, path: pathOf(to) + "/messages", header: wire.RequestHeader(template),
		query: url.Values{"split": {"lines"}, "offset": {strconv.Itoa(offset)}},
		body:  append(bytes.Join(lines, []byte(end)), end...),
	}, nil)
}

// Receive borrows messages, as control.Daemon's does.
func (c *Client) Receive(ctx context.Context, r control.Receive) ([]wire.Delivery, error) {
	path := pathOf(r.From)
	if r.Subscription != "" {
		path += "/subscriptions/" + url.PathEscape(r.Subscription)
	}
	query := queryOf(control.Filter{Selector: r.Selector})
	query.Set("max", strconv.Itoa(r.Max))
	query.Set("wait", wire.FormatWait(r.Wait))
	if r.Lease != 0 {
		query.Set("lease", r.Lease.String())
	}
	var messages []wire.Delivery
	err := c.read(ctx, request{method: http.MethodPost, path: path + "/receive", query: query}, func(answer []byte) (err error) {
		messages, err = wire.DecodeReceived(string(answer))
		return err
	})
	return messages, err
}

// Ack finishes received messages.
func (c *Client) Ack(ctx context.Context, receipts []string) error {
	return c.settle(ctx, "ack", receipts, nil)
}

// Nack gives received messages back.
func (c *Client) Nack(ctx context.Context, receipts []string) error {
	return c.settle(ctx, "nack", receipts, nil)
}

// Extend makes the leases of received messages end that long from now.
func (c *Client) Extend(ctx context.Context, receipts []string, lease time.Duration) error {
	return c.settle(ctx, "extend", receipts, url.Values{"lease": {lease.String()}})
}

func (c *Client) settle(ctx context.Context, verb string, receipts []string, query url.Values) error {
	if len(receipts) == 0 {
		return nil
	}
	body, err := json.Marshal(wire.Receipts{Receipts: receipts})
	if err != nil {
		return err
	}
	return c.do(ctx, request{method: http.MethodPost, path: "/v1/receipts/" + verb, query: query, body: body}, nil)
}

// Browse yields a destination's unfinished messages.
func (c *Client) Browse(ctx context.Context, filter control.Filter) iter.Seq2[wire.Stored, error] {
	return list[wire.Stored](ctx, c, messagesRequest(http.MethodGet, filter))
}

// Purge removes a destination's messages, and says how many.
func (c *Client) Purge(ctx context.Context, filter control.Filter) (int, error) {
	return c.count(ctx, messagesRequest(http.MethodDelete, filter))
}

// DeadLetters yields dead letters.
func (c *Client) DeadLetters(ctx context.Context, filter control.Filter) iter.Seq2[wire.DeadLetter, error] {
	return list[wire.DeadLetter](ctx, c, request{method: http.MethodGet, path: "/v1/dead-letters", query: queryOf(filter)})
}

// Replay hands dead letters back to their owner, and says how many.
func (c *Client) Replay(ctx context.Context, filter control.Filter) (int, error) {
	return c.count(ctx, request{method: http.MethodPost, path: "/v1/dead-letters/replay", query: queryOf(filter)})
}

// PurgeDeadLetters removes dead letters, and says how many.
func (c *Client) PurgeDeadLetters(ctx context.Context, filter control.Filter) (int, error) {
	return c.count(ctx, request{method: http.MethodDelete, path: "/v1/dead-letters", query: queryOf(filter)})
}

func (c *Client) count(ctx context.Context, r request) (int, error) {
	var counted wire.Counted
	err := c.do(ctx, r, &counted)
	return counted.Count, err
}

// Start starts an owner.
func (c *Client) Start(ctx context.Context, owner model.Ref) error {
	return c.do(ctx, request{method: http.MethodPost, path: pathOf(owner) + "/start"}, nil)
}

// Reload has the daemon read its configuration again.
func (c *Client) Reload(ctx context.Context) (changes control.Changes, err error) {
	err = c.do(ctx, request{method: http.MethodPost, path: "/v1/reload"}, &changes)
	return changes, err
}

// Fire has a trigger run once now.
func (c *Client) Fire(ctx context.Context, trigger model.Ref) error {
	if trigger.Kind() != model.KindTrigger {
		return control.Errorf(control.ErrInvalid, "%s is not a trigger", trigger)
	}
	return c.do(ctx, request{method: http.MethodPost, path: pathOf(trigger) + "/fire"}, nil)
}

// Stop stops an owner, and returns once its work in flight is done.
func (c *Client) Stop(ctx context.Context, owner model.Ref) error {
	return c.do(ctx, request{method: http.MethodPost, path: pathOf(owner) + "/stop"}, nil)
}

// Delete removes orphaned state, or a subscription as "topic.NAME/SUBSCRIPTION".
func (c *Client) Delete(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/orphans/" + url.PathEscape(name)}, nil)
}

// Status returns an overview of the daemon.
func (c *Client) Status(ctx context.Context) (status control.Status, err error) {
	err = c.do(ctx, request{method: http.MethodGet, path: "/v1/status"}, &status)
	return status, err
}

// Ready returns nil if the daemon takes messages, and else why not.
func (c *Client) Ready(ctx context.Context) error {
	return c.do(ctx, request{method: http.MethodGet, path: "/readyz"}, nil)
}

func pathOf(ref model.Ref) string {
	return "/v1/" + url.PathEscape(ref.Kind()) + "s/" + url.PathEscape(ref.Name())
}

func messagesRequest(method string, filter control.Filter) request {
	query := queryOf(filter)
	query.Del("of")
	return request{method: method, path: pathOf(filter.Of) + "/messages", query: query}
}

func queryOf(filter control.Filter) url.Values {
	query := url.Values{"id": filter.IDs}
	for name, value := range map[string]string{"of": string(filter.Of), "subscription": filter.Subscription, "selector": filter.Selector} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}
