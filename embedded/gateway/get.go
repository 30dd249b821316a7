package gateway

import (
	"iter"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/flowd/flowd/plugins/api"
)

// walkLinger is how long after one get the next may go on from there.
const walkLinger = time.Second

// walk is a connection's place among a stream's messages. Their sequences are
// only their places in line, so without it to get each in turn would take
// quadratic time, and would skip some whenever the line moves up.
type walk struct {
	subject string
	// passed counts the messages that next has given.
	passed uint64
	used   time.Time
	next   func() (api.Message, error, bool)
	stop   func()
}

func (w *walk) end() {
	if w.stop != nil {
		w.stop()
	}
	*w = walk{}
}

// message answers a get by sequence, or of the next or last on a subject.
func (c *connection) message(q *question) (any, error) {
	subject, wanted := string(q.stream.Ref), q.Seq
	switch {
	case q.Batch != 0, q.MultiLastFor != nil, q.StartTime != nil, (q.LastFor == "") == (q.Seq == 0 && q.NextFor == ""):
		return nil, badRequest("flowd gets one message: by seq, next_by_subj or last_by_subj")
	case q.LastFor != "" && !matches(q.LastFor, subject), q.NextFor != "" && !matches(q.NextFor, subject):
		return nil, server.NewJSNoMessageFoundError()
	case q.LastFor != "":
		wanted = uint64(q.stream.Depth)
	}
	wanted = max(wanted, 1)
	w := &c.walk
	if w.subject != subject || w.passed >= wanted || q.LastFor != "" || time.Since(w.used) > walkLinger {
		if w.end(); wanted > uint64(q.stream.Depth) {
			return nil, server.NewJSNoMessageFoundError()
		}
		w.subject = subject
		w.next, w.stop = iter.Pull2(c.daemon.Messages(c.open, q.stream))
	}
	var found api.Message
	for ; w.passed < wanted; w.passed++ {
		message, err, more := w.next()
		if err != nil {
			w.end()
			return nil, err
		} else if !more && q.LastFor != "" && w.passed > 0 {
			break // Some have been finished since they were counted.
		} else if !more {
			w.end()
			return nil, server.NewJSNoMessageFoundError()
		}
		found = message
	}
	w.used = time.Now()
	return server.JSApiMsgGetResponse{ApiResponse: q.typed, Message: &server.StoredMsg{
		Subject: subject, Sequence: w.passed, Header: appendHeader(nil, found.Headers), Data: found.Body, Time: found.Timestamp.UTC(),
	}}, nil
}
