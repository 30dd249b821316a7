// Package intake hands a decoder's frames to a source's inlet, in batches. What
// could not be read goes with them, to become dead letters.
package intake

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/source"
)

// A batch ends at either of these.
const (
	BatchMessages = 4096
	BatchBytes    = 1 << 20
)

// Stream is one input on its way into flowd. What its Decoder is fed must
// never be written to again, as messages keep parts of it.
type Stream struct {
	Decoder *codec.Decoder
	// Name is the messages' Origin.File.
	Name string
	// ID and a frame's offset make its message's id.
	ID string
	// waiting are the frames that are decoded, and not yet safe.
	waiting []codec.Frame
}

// Safe returns the position before which every frame is safe in flowd.
func (s *Stream) Safe() codec.Position {
	if len(s.waiting) > 0 {
		return s.waiting[0].Start
	}
	return s.Decoder.Position()
}

// Deliver hands over every frame that the decoder has. After an error, the
// next call goes on from Safe.
func (s *Stream) Deliver(ctx context.Context, inlet source.Inlet) error {
	for {
		if more, err := s.DeliverBatch(ctx, inlet); !more || err != nil {
			return err
		}
	}
}

// DeliverBatch hands over one batch. It returns false if there was none.
func (s *Stream) DeliverBatch(ctx context.Context, inlet source.Inlet) (bool, error) {
	if s.fill(); len(s.waiting) == 0 {
		s.waiting = nil
		return false, nil
	}
	if err := ctx.Err(); err != nil {
		return true, err
	}
	n, err := inlet.Submit(ctx, s.messages(s.waiting), s.faults(s.waiting))
	s.waiting = slices.Delete(s.waiting, 0, n)
	return true, err
}

// fill decodes a batch, unless part of one still waits.
func (s *Stream) fill() {
	if len(s.waiting) > 0 {
		return
	}
	for size := 0; len(s.waiting) < BatchMessages && size < BatchBytes; {
		frame, ok := s.Decoder.Next()
		if !ok {
			return
		}
		s.waiting, size = append(s.waiting, frame), size+len(frame.Body)
	}
}

// faults returns why frames could not be read, by index.
func (s *Stream) faults(frames []codec.Frame) map[int]error {
	faults := map[int]error{}
	for i := range frames {
		if frame := &frames[i]; frame.Err != nil {
			faults[i] = fmt.Errorf("%s:%d: %w", s.Name, frame.Start.Lines+1, frame.Err)
		}
	}
	return faults
}

// messages makes a batch in a fixed number of allocations.
func (s *Stream) messages(frames []codec.Frame) []*api.Message {
	const offsetDigits = 12
	slots := make([]struct {
		message api.Message
		origin  api.Origin
		idEnd   int
	}, len(frames))
	text := make([]byte, 0, len(frames)*(len(s.ID)+1+offsetDigits))
	for i := range frames {
		text = append(append(text, s.ID...), '-')
		text = strconv.AppendInt(text, frames[i].Start.Offset, 10)
		slots[i].idEnd = len(text)
	}
	ids, idStart := string(text), 0
	messages := make([]*api.Message, len(frames))
	for i := range slots {
		slot := &slots[i]
		slot.origin.File, slot.origin.Line = s.Name, frames[i].Start.Lines+1
		slot.message.ID, slot.message.Body, slot.message.Origin = ids[idStart:slot.idEnd], frames[i].Body, &slot.origin
		slot.message.Priority = api.DefaultPriority
		messages[i], idStart = &slot.message, slot.idEnd
	}
	return messages
}
