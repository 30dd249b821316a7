package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// maxReceiptsSize bounds the body of a bulk ack, nack or extend.
const maxReceiptsSize = 8 << 20

func (s *Server) receive(c *call) error {
	most, maxErr := c.number("max", 1, wire.MaxReceive)
	wait, waitErr := c.duration("wait", 0, wire.ParseWait)
	lease, leaseErr := c.lease()
	if err := errors.Join(maxErr, waitErr, leaseErr); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	deliveries, err := s.daemon().Receive(ctx, control.Receive{
		From: c.ref, Subscription: c.r.PathValue("subscription"), Selector: c.query.Get("selector"),
		Max: int(most), Wait: wait, Lease: lease,
	})
	if len(deliveries) == 0 && s.closing.Err() != nil {
		return control.ErrStopping
	}
	if err != nil {
		return err
	}

	received := wire.Received{Messages: make([]wire.Delivery, len(deliveries))}
	receipts := make([]string, len(deliveries))
	for i, delivery := range deliveries {
		received.Messages[i], receipts[i] = wire.NewDelivery(delivery), delivery.Receipt
	}
	defer s.limitWriteOnClose(c)()
	gone := c.r.Context().Err() != nil || c.begin(http.StatusOK, "application/json").Encode(received) != nil
	if gone && len(receipts) > 0 {
		// Should this fail, the messages come back when their lease ends.
		_ = s.daemon().Nack(context.WithoutCancel(ctx), receipts)
	}
	return nil
}

func (s *Server) ack(c *call) error { return c.settle(s.daemon().Ack) }

func (s *Server) nack(c *call) error { return c.settle(s.daemon().Nack) }

func (s *Server) extend(c *call) error {
	lease, err := c.lease()
	if err != nil {
		return err
	}
	return c.settle(func(ctx context.Context, receipts []string) error { return s.daemon().Extend(ctx, receipts, lease) })
}

// settle applies an operation to the receipt in the path, or to those in the body.
func (c *call) settle(apply func(context.Context, []string) error) error {
	if receipt := c.r.PathValue("receipt"); receipt != "" {
		return c.done(apply(c.r.Context(), []string{receipt}))
	}
	body, err := c.body(maxReceiptsSize)
	if err != nil {
		return err
	}
	var bulk wire.Receipts
	if json.Unmarshal(body, &bulk) != nil || bulk.Receipts == nil {
		return invalid(`the body must be JSON such as {"receipts": ["…", "…"]}`)
	}
	return c.done(apply(c.r.Context(), bulk.Receipts))
}

func (c *call) lease() (time.Duration, error) {
	lease, err := c.duration("lease", control.DefaultLease, api.ParseDuration)
	if err == nil && lease == 0 {
		return 0, invalid("lease must be longer than 0")
	}
	return lease, err
}
