package flowtest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec/intake"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// clientHost is where a test's callers seem to be. It is kept for examples.
const clientHost = "192.0.2.1"

// send gives the flows a step's input. What may wait on the clock goes on
// beside the test.
func (r *run) send(input *model.Input) error {
	payload := payloadOf(input.Body, cmp.Or(input.Text, input.Raw))
	if kind := input.To.Kind(); kind == model.KindQueue || kind == model.KindTopic {
		return r.publish(input, payload)
	}
	d, err := r.door(input.To)
	if err != nil {
		return err
	}
	d.inputs++
	switch d.kind {
	case "http":
		return d.request(input, payload)
	case "tcp":
		return d.connect(input.Connection).write(input, payload)
	case "udp":
		return d.datagram(input, payload)
	case "file", "stdin":
		return d.stream(input, payload)
	}
	message := &api.Message{ID: input.ID, Body: payload, Headers: withHeaders(nil, input.Headers), Priority: api.DefaultPriority}
	d.feed(func() error {
		_, err := d.inlet.Emit(d.stop, []*api.Message{message})
		return err
	})
	return nil
}

func (r *run) publish(input *model.Input, payload []byte) error {
	message := control.Outgoing{
		Body: payload, Headers: withHeaders(nil, input.Headers), ID: input.ID, Priority: input.Priority,
		Delay: input.Delay, TTL: input.TTL, CorrelationID: input.CorrelationID, ReplyTo: string(input.ReplyTo),
	}
	if input.WantsReply {
		address, answers, closeInbox := r.destinations.OpenInbox()
		message.ReplyTo = address
		r.clients.Go(func() {
			defer closeInbox()
			select {
			case answer := <-answers:
				r.record(&event{kind: model.ExpectReply, message: answer.Message()})
			case <-r.ctx.Done():
			}
		})
	}
	if _, err := r.engine.Publish(r.ctx, input.To, []control.Outgoing{message}); err != nil {
		return fmt.Errorf("%s refused the message: %w", input.To, err)
	}
	return nil
}

// feed runs deliver beside the test, which fails if it does.
func (d *door) feed(deliver func() error) {
	d.serving.Go(func() {
		if err := deliver(); err != nil && d.stop.Err() == nil {
			d.run.abort(failf("%s did not take its input: %v", d.ref, err))
		}
	})
}

func (d *door) request(input *model.Input, payload []byte) error {
	request, err := http.NewRequest(input.Method, "http://localhost"+input.Path, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.RemoteAddr, request.Header = clientHost+":49152", httpHeader(input.Headers, payload)
	if d.signer != nil && input.Authenticate {
		credential, err := d.signer.Sign(d.stop, payload)
		if err != nil {
			return err
		}
		if request.Header[http.CanonicalHeaderKey(credential.Header)] == nil {
			request.Header.Set(credential.Header, credential.Scheme+credential.Token)
		}
	}
	line := int(d.run.line.Load())
	d.serving.Go(func() {
		response := httptest.NewRecorder()
		d.handler.ServeHTTP(response, request)
		answer := api.Message{Status: response.Code, Headers: headersOf(response.Header()), Body: response.Body.Bytes()}
		d.run.record(&event{kind: model.ExpectReply, owner: d.ref, message: answer, line: line, alarming: response.Code >= http.StatusBadRequest})
	})
	return nil
}

// stream hands over a whole input, as a file is.
func (d *door) stream(input *model.Input, content []byte) (err error) {
	if input.Body != nil {
		if content, err = d.codec.NewEncoder().Append(nil, content); err != nil {
			return fmt.Errorf("the codec of %s cannot carry the body: %w", d.ref, err)
		}
	}
	stream := intake.Stream{Decoder: d.codec.ForFiles().NewDecoder(), Name: input.File, ID: fmt.Sprint(d.ref.Name(), "-", d.inputs)}
	if d.kind == "stdin" {
		stream.Name = "stdin"
	}
	stream.Decoder.Feed(content)
	stream.Decoder.End()
	d.feed(func() error { return stream.Deliver(d.stop, d.inlet) })
	return nil
}

func (d *door) datagram(input *model.Input, data []byte) (err error) {
	if input.Raw == nil {
		if data, err = d.codec.NewEncoder().Append(nil, data); err != nil {
			return fmt.Errorf("the codec of %s cannot carry the message: %w", d.ref, err)
		}
	}
	decoder := d.codec.NewDecoder()
	decoder.Feed(data)
	decoder.End()
	var frames []*api.Message
	for frame, ok := decoder.Next(); ok; frame, ok = decoder.Next() {
		if frame.Err == nil { // The source drops the others.
			frames = append(frames, &api.Message{Body: frame.Body, Priority: api.DefaultPriority, Origin: &api.Origin{RemoteAddr: clientHost + ":49152"}})
		}
	}
	if len(frames) == 0 {
		return nil
	}
	d.serving.Go(func() {
		for _, outcome := range d.inlet.Call(context.WithoutCancel(d.stop), frames) {
			for _, reply := range outcome.Replies {
				d.run.record(&event{kind: model.ExpectReply, owner: d.ref, message: api.Message{Body: reply.Body}})
			}
		}
	})
	return nil
}
