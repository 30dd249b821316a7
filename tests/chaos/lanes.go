package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/model"
)

// keys is how many order_by values a lane has.
const keys = 6

// A lane is one way into the flow, with one sender, which so knows its order.
var lanes = []struct {
	name string
	send func(*sender)
}{
	{"ordered", func(s *sender) { s.publish("queue.input.ordered", s.batch(s.template())) }},
	{"news", func(s *sender) { s.publish("topic.news", s.batch(s.template())) }},
	{"timed", (*sender).timed},
	{"pulled", func(s *sender) { s.publish("queue.ranked.pulled", s.batch(s.template())) }},
	{"questions", func(s *sender) { s.publish("queue.input.questions", s.batch(s.template())) }},
	{"deadlines", (*sender).deadlines},
	{"twice", (*sender).twice},
	{"fork", (*sender).fork},
	{"ask", (*sender).ask},
	{"lines", (*sender).lines},
}

type sender struct {
	w      *Workload
	lane   string
	ctx    context.Context
	random *rand.Rand
}

// template returns what the messages of one request share.
func (s *sender) template() message {
	return message{lane: s.lane, colour: []string{"red", "green"}[s.random.IntN(2)], priority: s.random.IntN(10)}
}

// batch enters a few messages in the ledger.
func (s *sender) batch(template message) (batch []*message) {
	for range 1 + s.random.IntN(4) {
		batch = append(batch, s.next(template))
	}
	return batch
}

func (s *sender) next(m message) *message {
	m.key, m.padding = s.random.IntN(keys), s.random.IntN(s.w.options.Padding)
	if s.random.IntN(100) == 0 {
		m.padding = s.random.IntN(40_000)
	}
	if roll := s.random.IntN(100); roll < int(fates) {
		m.fate = fate(roll)
	} else if roll < 12 {
		m.fate = failsOnce
	}
	return s.w.ledger.enter(m)
}

// try makes one request of some daemon, and notes what became of the messages.
func (s *sender) try(batch []*message, request func(context.Context, target) error) bool {
	d, found := s.w.pick()
	err := client.ErrNoDaemon
	if found {
		ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
		defer cancel()
		err = request(ctx, d)
	}
	s.w.ledger.answered(batch, err)
	return err == nil
}

// insist repeats a request until it is accepted.
func (s *sender) insist(batch []*message, request func(context.Context, target) error) {
	for !s.try(batch, request) && sleep(s.ctx, 20*time.Millisecond) {
	}
}

// publish sends a batch under an id, now and then once more after it is accepted.
func (s *sender) publish(to model.Ref, batch []*message) {
	first := batch[0]
	template := control.Outgoing{
		ID: fmt.Sprint(s.lane, "-", first.n), Headers: api.Headers{{Name: "colour", Value: first.colour}},
		Priority: &first.priority, Delay: first.delay, TTL: first.ttl,
	}
	if s.lane == "questions" {
		template.ReplyTo = "queue.effects"
	}
	for range 1 + s.random.IntN(10)/9 {
		s.insist(batch, func(ctx context.Context, d target) error {
			return d.Client.PublishLines(ctx, to, template, bodies(batch), 0)
		})
	}
}

func bodies(batch []*message) (lines [][]byte) {
	for _, m := range batch {
		lines = append(lines, m.body())
	}
	return lines
}

// timed has delays that stay on the wheel and those that go through lanes, and
// lifetimes that may be too short and that must be.
func (s *sender) timed() {
	template := s.template()
	template.delay = time.Duration(s.random.IntN([]int{1, 300, 300, 3500}[s.random.IntN(4)])) * time.Millisecond
	template.ttl = []time.Duration{0, 0, 0, template.delay / 2, template.delay + 30*time.Millisecond}[s.random.IntN(5)].Round(time.Millisecond)
	s.publish("queue.ranked.timed", s.batch(template))
}

// deadlines arms a key, and half of the time disarms it in the same request.
func (s *sender) deadlines() {
	arm := s.next(s.template())
	batch := []*message{arm}
	if s.random.IntN(2) == 0 {
		batch = append(batch, s.next(s.template()))
	}
	s.w.ledger.pair(batch)
	s.publish("queue.input.deadlines", batch)
}

// twice sends a batch two times with no id, which leaves the repeats to dedupe.
func (s *sender) twice() {
	batch := s.batch(s.template())
	for range 2 {
		s.insist(batch, func(ctx context.Context, d target) error {
			return d.Client.PublishLines(ctx, "queue.input.twice", control.Outgoing{}, bodies(batch), 0)
		})
	}
}

// fork posts messages to an http source, each once, whatever the answer.
func (s *sender) fork() {
	for _, m := range s.batch(s.template()) {
		s.try([]*message{m}, func(ctx context.Context, d target) error {
			_, err := s.post(ctx, d.door+"/fork", m, http.StatusAccepted)
			return err
		})
	}
}

// ask posts a message to an http source that makes a request of a listener.
func (s *sender) ask() {
	m := s.next(s.template())
	s.try([]*message{m}, func(ctx context.Context, d target) error {
		answer, err := s.post(ctx, d.door+"/ask", m, http.StatusOK)
		if err == nil && !bytes.Equal(answer, m.body()) {
			s.w.ledger.note(Payload, "%s was answered with %.100q", m, answer)
		} else if err == nil {
			s.w.ledger.replied()
		}
		return err
	})
}

func (s *sender) post(ctx context.Context, to string, m *message, success int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+to, bytes.NewReader(m.body()))
	if err != nil {
		return nil, err
	}
	response, err := s.w.web.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case success:
		return io.ReadAll(response.Body)
	case http.StatusTooManyRequests:
		return nil, control.ErrFull
	}
	return nil, errors.New(response.Status)
}

// lines adds to the file that a source follows.
func (s *sender) lines() {
	batch := s.batch(s.template())
	file, err := os.OpenFile(filepath.Join(s.w.Site.Dir, "lines.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_, err = file.Write(append(bytes.Join(bodies(batch), []byte("\n")), '\n'))
		err = errors.Join(err, file.Close())
	}
	s.w.ledger.answered(batch, err)
}
