package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

func (s *Server) publish(c *call) error {
	message, err := wire.ParseRequestHeader(c.r.Header)
	if err != nil {
		return err
	}
	if len(c.query) > 0 {
		return s.publishLines(c, message)
	}
	if message.Body, err = c.body(s.options.MaxMessageSize); errors.Is(err, control.ErrTooLarge) {
		return fmt.Errorf("%w: send less, or raise max_message_size", err)
	} else if err != nil {
		return err
	}
	ids, err := s.daemon().Publish(c.r.Context(), c.ref, []control.Outgoing{message})
	if err != nil {
		return err
	}
	return c.answer(http.StatusAccepted, wire.Published{Count: 1, ID: ids[0]})
}

// publishLines stores a message like template for each line of the body.
func (s *Server) publishLines(c *call, template control.Outgoing) error {
	if c.query.Get("split") != "lines" {
		return invalid("split must be \"lines\"")
	}
	offset, err := c.number("offset", 0, math.MaxInt64-wire.MaxLines)
	if err != nil {
		return err
	}
	text, err := c.body(wire.MaxLinesSize)
	if err != nil {
		return err
	}
	// No mark starts with an ASCII byte, and the transform copies the text.
	if offset == 0 && len(text) > 0 && text[0] >= utf8.RuneSelf {
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
			return invalid("the body is not the text that its byte order mark says: %w", err)
		}
	}
	messages, err := s.splitLines(text, template, offset)
	if err != nil {
		return err
	}
	ids, err := s.daemon().Publish(c.r.Context(), c.ref, messages)
	if err != nil {
		return err
	}
	return c.answer(http.StatusAccepted, wire.Published{Count: len(ids), IDs: ids})
}

// splitLines makes a message of each line that is not empty. Their ids, if
// template has one, are numbered from offset.
func (s *Server) splitLines(text []byte, template control.Outgoing, offset int64) ([]control.Outgoing, error) {
	messages := make([]control.Outgoing, 0, min(bytes.Count(text, []byte("\n"))+1, wire.MaxLines))
	// Each message has its own copy of the headers on disk.
	envelope := broker.HeaderSize(&api.Message{ID: template.ID, CorrelationID: template.CorrelationID, ReplyTo: template.ReplyTo, Headers: template.Headers})
	for line := range bytes.Lines(text) {
		line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
		index := offset + int64(len(messages))
		switch {
		case len(line) == 0:
			continue
		case len(line) > int(s.options.MaxMessageSize):
			return nil, control.Errorf(control.ErrTooLarge, "message %d is larger than max_message_size, %s", index+1, s.options.MaxMessageSize)
		case len(messages) == wire.MaxLines:
			return nil, control.Errorf(control.ErrTooLarge, "a request takes at most %d lines: send them in parts, as flowd send --lines does", wire.MaxLines)
		case len(messages)*envelope > int(wire.MaxLinesSize):
			return nil, control.Errorf(control.ErrTooLarge, "the headers of all the lines take more than %s: send them in parts, as flowd send --lines does", wire.MaxLinesSize)
		}
		message := template
		message.Body = line[:len(line):len(line)]
		if template.ID != "" {
			message.ID += "/" + strconv.FormatInt(index, 10)
		}
		messages = append(messages, message)
	}
	return messages, nil
}
