package client

import (
	"context"
	"iter"
	"net/http"
	"strconv"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// Tap yields what happens at a destination or an owner. It ends with an error:
// that of ctx, or why the daemon sends no more.
func (c *Client) Tap(ctx context.Context, tap control.Tap) iter.Seq2[wire.TapEvent, error] {
	query := queryOf(control.Filter{Selector: tap.Selector})
	if tap.Rate != 0 {
		query.Set("rate", strconv.Itoa(tap.Rate))
	}
	return list[wire.TapEvent](ctx, c, request{method: http.MethodGet, path: pathOf(tap.Target) + "/tap", query: query})
}

// Flows returns the shape of the running configuration.
func (c *Client) Flows(ctx context.Context) (flows control.Flows, err error) {
	err = c.do(ctx, request{method: http.MethodGet, path: "/v1/flows"}, &flows)
	return flows, err
}
