package container

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

var errExpired = errors.New("expired")

// longestRetryAfter is the most that is honoured. More is taken for a mistake.
const longestRetryAfter = time.Hour

// judge decides what follows from each failure, and lists in the bench the items that
// are finished. It returns the records to park for a retry, and those of the
// exchanges that have failed for good and been through on_error.
func (l *loop) judge(j *job, b *bench) (retries []*broker.Record, deaths map[*chain.Exchange]*broker.Record) {
	var doomed []*chain.Exchange
	now := time.Now()
	for i, x := range b.batch {
		it := &j.items[i]
		if x.Err != nil {
			record := l.verdict(j, it, x, now)
			if record == nil {
				it.Redelivered = true
				continue
			}
			if record.Note.Death == nil {
				retries, it.fate = append(retries, record), parked
				continue
			}
			if deaths == nil {
				deaths = map[*chain.Exchange]*broker.Record{}
			}
			if deaths[x] = record; !errors.Is(x.Err, errExpired) {
				message := l.message(it)
				l.enterOnError(x, &message)
				doomed = append(doomed, x)
			}
		}
		b.senders = append(b.senders, i)
	}
	l.OnError.Run(l.ctx, doomed)
	if cancelled := l.cancelled(); cancelled || len(doomed) > 0 {
		// An on_error that was cut short has not had its say.
		b.senders = slices.DeleteFunc(b.senders, func(i int) bool {
			x := b.batch[i]
			again := x.Error != nil && x.Err != nil && (cancelled || l.putOff(x))
			if cancelled || again {
				j.items[i].Redelivered = true
			}
			return again
		})
	}
	return retries, deaths
}

// putOff says that x is to run in the next batch. Nothing is away, so the
// container does not back off.
func (l *loop) putOff(x *chain.Exchange) bool {
	return x.PutOff() && (l.listener.Delivery != model.AtMostOnce || !x.Acted)
}

// cancelled says that failures may be the stop's doing, and that their messages
// can run again.
func (l *loop) cancelled() bool { return l.ctx.Err() != nil && l.listener.Delivery != model.AtMostOnce }

// verdict returns the record that a failed message goes on as: one that is due
// for a retry, or one with a Death. It returns nil if the message is to run
// again as if nothing had happened.
func (l *loop) verdict(j *job, it *item, x *chain.Exchange, now time.Time) *broker.Record {
	if errors.Is(x.Err, errExpired) {
		record := l.successor(it)
		record.Note.Death = destination.Expiry(record.ExpiresAt)
		return record
	}
	if l.cancelled() || l.putOff(x) {
		return nil
	}
	kind, retryAfter := api.Classify(x.Err)
	retryAfter = min(retryAfter, longestRetryAfter)
	once := l.listener.Delivery == model.AtMostOnce
	cause := l.describe(x)
	l.report.failed(cause)
	if kind == api.Unavailable && (!once || !x.Acted) {
		if j.suffer(x.At, cause, retryAfter).away = true; once || !l.stepsAside(j, it) {
			return nil
		}
	}

	record := l.successor(it)
	note := record.Note
	wait := max(retryAfter, grow(l.Owner.Retry.Delay, l.Owner.Retry.MaxDelay, l.Owner.Retry.Multiplier, note.Attempts))
	suspect := broker.Suspect{Since: now}
	if kind == api.Ambiguous {
		suspect.Handler = x.At.Position()
	}
	if note.Suspect != nil && note.Suspect.Handler == suspect.Handler {
		suspect = *note.Suspect
	}
	if kind != api.Ambiguous {
		note.Suspect = nil // A clear answer ends it: the next may be another outage.
	}
	doubtful := kind == api.Unavailable || kind == api.Ambiguous && (suspect.Probes == 0 || !x.At.WorksSince(suspect.Since))
	if doubtful {
		if t := j.suffer(x.At, cause, retryAfter); !t.away {
			t.suspects = append(t.suspects, record.ID)
		}
	}
	if doubtful && !once {
		wait = max(retryAfter, backoffDelay(l.Owner.Backoff, suspect.Probes))
		suspect.Probes++
		note.Suspect = &suspect
	} else if note.Attempts++; once || kind == api.Rejected || note.Attempts >= l.Owner.Retry.Attempts {
		note.Death = &broker.Death{Kind: "failed", Cause: l.cause(x.Err), Handler: x.At.Name, Position: x.At.Position(), At: now}
		if kind == api.Rejected {
			note.Death.Kind = kind.String()
		}
		return record
	}
	if note.Retry, record.Due = true, now.Add(wait).Round(0); destination.Expired(record, record.Due) {
		record.Due = record.ExpiresAt
	}
	l.Log.Warn("will retry", "id", record.ID, "attempts", note.Attempts, "in", wait.Round(time.Millisecond).String(), "error", cause)
	return record
}

// stepsAside says whether a message whose dependency is away is parked, so that
// the next probe is another: only its own host or quota may be out. It stays in
// line where one worker keeps order, or where another consumer can take it.
func (l *loop) stepsAside(j *job, it *item) bool {
	tried := j.probe || it.Record != nil && holdsKey(it.Record)
	return tried && (l.workers.most > 1 || l.order.keyed()) && l.feed.Consumer.Alone()
}

// suffer notes a failure that may be a dependency's.
func (j *job) suffer(site *chain.Site, cause string, retryAfter time.Duration) *trouble {
	site.Doubt()
	if j.trouble == nil {
		j.trouble = &trouble{site: site, cause: cause}
	}
	j.trouble.retryAfter = max(j.trouble.retryAfter, retryAfter)
	return j.trouble
}

// cause returns an error's text, fit to be stored and shown.
func (c *Container) cause(err error) string {
	text := c.Redact(err.Error())
	if len(text) > broker.MaxCause {
		text = text[:broker.MaxCause-len("…")] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// describe says where and why x failed. It gives x a site if it has none.
func (c *Container) describe(x *chain.Exchange) string {
	if x.At == nil {
		x.At = &chain.Site{Where: c.Owner.Where}
		return c.cause(x.Err)
	}
	return fmt.Sprintf("%s: %s", x.At, strings.TrimPrefix(c.cause(x.Err), x.At.Position()+": "))
}

// enterOnError starts x anew for on_error, with the message as it first came.
func (c *Container) enterOnError(x *chain.Exchange, original *api.Message) {
	fault, terms := &model.Fault{Message: c.cause(x.Err), Handler: x.At.Name}, x.Terms
	terms.Stage = 0
	x.Reset(original, terms)
	// The handler that failed may have acted too.
	x.Error, x.Acted = fault, !c.Chain.Pure()
}

// leaveOnError says whether on_error has handled the failure. If it failed
// itself, what it held is dropped, and why is returned.
func (c *Container) leaveOnError(x *chain.Exchange) (recovered bool, failure string) {
	if x.Err == nil || errors.Is(x.Err, errExpired) {
		return x.Recovered, ""
	}
	x.Held = chain.Held{Sends: x.Sends[:0]}
	return false, "; then on_error failed: " + c.describe(x)
}

// bury adds the dead letter to x's sends, unless on_error has recovered.
func (l *loop) bury(x *chain.Exchange, record *broker.Record) {
	recovered, failure := l.leaveOnError(x)
	if recovered {
		return
	}
	note, death := record.Note, record.Note.Death
	x.Err = errors.New(death.Cause + failure)
	death.Cause, note.Retry, note.Suspect, record.Settles = l.cause(x.Err), false, nil, broker.Receipt{}
	l.report.deadLettered.Add(1)
	var from string
	attrs := []any{"id", record.ID, "handler", death.Handler, "at", death.Position, "error", death.Cause}
	if origin := note.Origin; origin != nil && origin.File != "" {
		from = fmt.Sprintf("%s:%d", origin.File, origin.Line)
		attrs = append(attrs, "read_from", from)
	}
	l.Log.Error("dead letter", attrs...)
	if l.DeadQueue == nil {
		x.Sends = append(x.Sends, destination.Send{Record: record, Log: l.dead.Log(), Forced: true})
		return
	}
	message := record.Message()
	facts := api.Headers{
		{Name: "flowd_owner", Value: string(l.Owner.Ref)}, {Name: "flowd_destination", Value: note.Destination},
		{Name: "flowd_kind", Value: death.Kind}, {Name: "flowd_cause", Value: death.Cause},
		{Name: "flowd_handler", Value: death.Handler}, {Name: "flowd_position", Value: death.Position},
		{Name: "flowd_attempts", Value: strconv.Itoa(note.Attempts)},
	}
	if from != "" {
		facts = facts.With("flowd_origin", from)
	}
	for _, fact := range facts {
		message.Headers = message.Headers.With(fact.Name, fact.Value)
	}
	x.Sends = append(x.Sends, l.DeadQueue.Force(new(broker.RecordOf(&message))))
}
