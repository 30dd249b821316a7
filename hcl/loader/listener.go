package loader

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/runtime/model"
)

// listener is an owner that is a listener, with the block it was read from.
type listener struct {
	*model.Owner
	body *body
}

func (l *loader) readListener(d *declaration) {
	for _, instance := range l.instancesOf(d) {
		b := l.openOwner(d, instance, l.schema.listener)
		own := &model.Listener{}
		s := l.decodeInto(own, b, l.schema.listener, true)
		l.readOrderBy(b, s, own)
		owner := l.readOwner(d, instance, b)
		owner.Listener = own

		l.readConcurrency(b, own)
		l.checkSelector(b, own.Selector)
		l.checkDelivery(b, owner)
		if b.has("from") && l.checkFrom(b, owner) && owner.Ref != "" {
			l.listeners = append(l.listeners, listener{owner, b})
		}
	}
}

func (l *loader) readOrderBy(b *body, s *settings, own *model.Listener) {
	if string(own.OrderBy) == "null" {
		own.OrderBy = nil
		delete(b.given, "order_by")
	}
	own.Key = s.expression(b, l.schema.listener, "order_by")
	for _, root := range []string{"body", "headers", "msg"} {
		if strings.HasPrefix(string(own.OrderBy), `"`+root+".") {
			l.reject(b, "order_by", b.at("order_by"), "Invalid order_by", "In quotes it is the same text for every message. Remove them.")
		}
	}
	if b.has("order_by") {
		_ = hclsyntax.VisitAll(b.block.Body.Attributes["order_by"].Expr, func(node hclsyntax.Node) hcl.Diagnostics {
			if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && expr.Varies(call.Name) {
				l.reject(b, "order_by", call.NameRange, "order_by cannot call "+call.Name,
					"A message must have the same value each time that it is read, as after a retry. For a value of its own, use msg.id.")
			}
			return nil
		})
	}
}

func (l *loader) readConcurrency(b *body, own *model.Listener) {
	low, high, isRange := strings.Cut(own.Concurrency, "-")
	if !isRange {
		high = low
	}
	least, lowErr := strconv.Atoi(strings.TrimSpace(low))
	most, highErr := strconv.Atoi(strings.TrimSpace(high))
	own.MinWorkers, own.MaxWorkers = least, most
	var detail string
	switch {
	case lowErr != nil || highErr != nil || least < 1 || most < 1:
		detail = `It must be a number of workers from 1, such as 8, or a range in quotes, such as "2-16".`
	case least > most:
		detail = fmt.Sprintf(`A range starts with its smaller number: "%d-%d".`, most, least)
	case most > model.MaxConcurrency:
		detail = fmt.Sprintf("A listener has at most %d workers.", model.MaxConcurrency)
	default:
		return
	}
	l.fail(b.at("concurrency"), "Invalid concurrency", detail)
}

func (l *loader) checkSelector(b *body, selector string) {
	if selector == "" || l.catalogue.CheckSelector == nil {
		return
	}
	err := l.catalogue.CheckSelector(selector)
	if err == nil {
		return
	}
	at := b.at("selector")
	var placed interface{ Column() int }
	if errors.As(err, &placed) {
		at = characterIn(at, l.files[at.Filename].source, selector, placed.Column())
	}
	l.reject(b, "selector", at, "Invalid selector", expr.Sentence(err))
}

// characterIn narrows the range of an expression to a character of its value,
// counted from 1. It can do so for a quoted string or a heredoc that spells
// that value out.
func characterIn(at hcl.Range, source []byte, value string, column int) hcl.Range {
	written := string(at.SliceBytes(source))
	var i int
	switch {
	case strings.HasPrefix(written, `"`):
		i = 1
	case strings.HasPrefix(written, "<<"):
		i = strings.IndexByte(written, '\n') + 1
	default:
		return at
	}
	for _, want := range value {
		width := spelling(written[i:], want, written[0] == '"')
		for width == 0 && written[0] == '<' && i < len(written) && (written[i] == ' ' || written[i] == '\t') {
			i++ // A heredoc's indentation.
			width = spelling(written[i:], want, false)
		}
		if width == 0 {
			return at
		}
		if column--; column <= 0 {
			break
		}
		i += width
	}
	at.Start.Byte += i
	lastLine := strings.LastIndexByte(written[:i], '\n') + 1
	if lastLine > 0 {
		at.Start.Line, at.Start.Column = at.Start.Line+strings.Count(written[:i], "\n"), 1
	}
	at.Start.Column += utf8.RuneCountInString(written[lastLine:i])
	at.End.Byte = at.Start.Byte + 1
	return at
}

// spelling returns how many bytes at the start of written spell want, or 0.
func spelling(written string, want rune, quoted bool) int {
	got, size := utf8.DecodeRuneInString(written)
	if quoted && got == '\\' {
		unescaped, _, rest, _ := strconv.UnquoteChar(written, '"')
		got, size = unescaped, len(written)-len(rest)
	}
	if got != want {
		return 0
	}
	return size
}

func (l *loader) checkDelivery(b *body, owner *model.Owner) {
	if owner.Listener.Delivery != model.AtMostOnce {
		return
	}
	if b.has("retry") {
		l.fail(b.given["retry"].name, `retry contradicts delivery = "at_most_once"`, "A retry is a second delivery. Remove one of them.")
	}
	if b.has("order_by") {
		l.reject(b, "order_by", b.given["order_by"].name, `order_by contradicts delivery = "at_most_once"`,
			"A message is acknowledged before it runs, so the next of its key cannot be made to wait for its outcome. Remove one of them.")
	}
}

// checkFrom checks a listener against its destination, and reports whether it
// is clear which queue or subscription it consumes.
func (l *loader) checkFrom(b *body, owner *model.Owner) bool {
	own := owner.Listener
	if from := l.destinationFor(own.From, "persistent"); from != nil && !from.Persistent && own.Delivery == model.Transacted {
		l.fail(b.at("delivery"), fmt.Sprintf("%s is not persistent, so it cannot be read in transactions", own.From),
			"A crash loses its messages, so their effects cannot happen exactly once. Make it persistent, or remove delivery.")
	}
	if from := l.destinationFor(own.From, "priorities"); from != nil && from.Priorities && b.has("order_by") {
		l.reject(b, "order_by", b.given["order_by"].name, fmt.Sprintf("order_by contradicts the priorities of %s", own.From),
			"A message of higher priority would pass an earlier one of its key. Remove one of them.")
	}
	if owner.DeadLetter == own.From {
		l.fail(b.at("dead_letter"), "dead_letter is the listener's own queue", "A message that fails would come back for ever. Name another queue, or remove dead_letter.")
	}
	if own.From.Kind() == model.KindQueue {
		for _, name := range []string{"durable", "subscription", "no_local"} {
			if b.has(name) {
				l.fail(b.given[name].name, fmt.Sprintf("%s is for topics, and %s is a queue", name, own.From),
					"A queue has no subscriptions: it keeps each message until one consumer takes it. Remove "+name+", or use a topic.")
			}
		}
		own.Subscription = ""
		return true
	}
	if !b.has("subscription") {
		own.Subscription = owner.Ref.Name()
	} else if name, key, keyed := strings.Cut(own.Subscription, "."); !isName(name) || keyed && !isName(key) || len(own.Subscription) > model.MaxNameLength {
		l.reject(b, "subscription", b.at("subscription"), "Invalid subscription", fmt.Sprintf("%s It has at most %d characters.", nameRule, model.MaxNameLength))
	}
	return !b.bad["subscription"]
}
