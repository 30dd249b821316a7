package loader

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// openOwner opens the block of a listener, source or trigger whose type has
// the given fields.
func (l *loader) openOwner(d *declaration, of instance, fields []api.Field) *body {
	s := l.schema
	return l.open(d.block, scope{each: of.each}, fields, s.forEach, s.owner, s.onError, l.eventFields(d.block), s.chain)
}

// readOwner reads what every listener, source and trigger has.
func (l *loader) readOwner(d *declaration, of instance, b *body) *model.Owner {
	owner := &model.Owner{Ref: of.ref, Pos: position(d.at), Retry: l.schema.retry, Backoff: l.schema.backoff}
	l.decodeInto(owner, b, l.schema.owner, false)
	l.fitMaxDelay(b, "retry", &owner.Retry.Delay, &owner.Retry.MaxDelay)
	l.fitMaxDelay(b, "backoff", &owner.Backoff.Delay, &owner.Backoff.MaxDelay)

	owner.Chain, _ = l.readHandlers(b)
	// on_error starts with the message as it first came, and so with no results.
	for _, block := range b.blocks("on_error", 0) {
		owner.OnError, _ = l.readHandlers(l.open(block, scope{each: of.each, inOnError: true}, l.schema.chain))
	}
	l.readEvents(owner, b)
	if len(owner.Chain) == 0 && len(owner.Events) == 0 && d.block.Type != model.KindTrigger && !slices.Contains(l.unhandled, d) {
		l.unhandled = append(l.unhandled, d)
	}
	if of.ref != "" {
		l.definition.Owners = append(l.definition.Owners, owner)
	}
	return owner
}

// checkUnhandled refuses owners that would acknowledge their messages and do nothing
// with them. It waits until all else is right, since another mistake may hide a handler.
func (l *loader) checkUnhandled() {
	if l.failed() {
		return
	}
	for _, d := range l.unhandled {
		l.fail(d.block.DefRange(), title(d.block)+" has no handler",
			`It would drop every message. Add a handler, or to drop them on purpose, handler "filter" { keep = false }.`)
	}
}

// fitMaxDelay raises a default max_delay to the delay. A given one must not be
// shorter than a given delay; it shortens the default one.
func (l *loader) fitMaxDelay(b *body, block string, delay, maxDelay *time.Duration) {
	switch {
	case b.bad[block] || *delay <= *maxDelay:
	case !b.has(block + ".max_delay"):
		*maxDelay = *delay
	case !b.has(block + ".delay"):
		*delay = *maxDelay
	default:
		l.fail(b.at(block+".delay"), fmt.Sprintf("The %s's delay is longer than its max_delay", block), "Shorten delay, or raise or remove max_delay.")
	}
}

// readTyped reads a source or trigger, and hands each instance to check.
func (l *loader) readTyped(d *declaration, among types, check func(*model.Owner, *body)) {
	component := l.typeOf(d.block, among)
	for _, instance := range l.instancesOf(d) {
		if component == nil { // Its chain can be checked all the same.
			l.readOwner(d, instance, newBody(d.block, scope{each: instance.each}))
			continue
		}
		b := l.openOwner(d, instance, component.Spec.Fields)
		config, _ := l.configure(b, component, false)
		owner := l.readOwner(d, instance, b)
		owner.Type, owner.Config = d.block.Labels[0], config
		check(owner, b)
	}
}

func (l *loader) readTrigger(d *declaration) {
	l.readTyped(d, l.triggers, func(*model.Owner, *body) {})
}

func (l *loader) readSource(d *declaration) { l.readTyped(d, l.sources, l.checkSource) }

// hasCaller says whether a caller waits for the outcome of the owner's messages.
func hasCaller(owner *model.Owner) bool {
	return slices.Contains([]string{"http", "tcp", "udp"}, owner.Type)
}

// checkFrameLength reports a built-in component's fixed codec that no message could fit.
func (l *loader) checkFrameLength(kind string, config api.Config, b *body) {
	var given struct {
		Codec struct{ Fixed struct{ Length api.Size } }
	}
	most := l.definition.Daemon.MaxMessageSize
	if b.has("codec.length") && !strings.Contains(kind, ".") && json.Unmarshal(config.Fixed, &given) == nil && given.Codec.Fixed.Length > most {
		l.fail(b.at("codec.length"), fmt.Sprintf("length is more than max_message_size, which is %s", most),
			"Every frame would be refused. Raise max_message_size in the flowd block.")
	}
}

func (l *loader) checkSource(source *model.Owner, b *body) {
	l.checkFrameLength(source.Type, source.Config, b)
	switch {
	case hasCaller(source):
		l.checkPort(source, b)
		for _, name := range []string{"retry", "backoff", "dead_letter"} {
			// Its groups have no caller.
			if b.has(name) && !slices.ContainsFunc(source.Chain, aggregates) {
				l.fail(b.given[name].name, fmt.Sprintf("A source of type %q takes no %s", source.Type, name),
					fmt.Sprintf("Its caller waits for the outcome, and is told of a failure. Send to a queue, and give %s to that queue's listener.", name))
			}
		}
	case source.Type == "stdin":
		if source.Ref == "" {
			return
		}
		if l.stdin == nil {
			l.stdin = source
			return
		}
		l.fail(b.block.DefRange(), "A second source reads standard input",
			fmt.Sprintf("%s, at %s, reads it already, and each would get only a part. Send from one source to a topic.", l.stdin.Ref, l.stdin.Pos))
	}
}
