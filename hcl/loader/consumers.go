package loader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/model"
)

// checkConsumers checks the listeners that share a queue or a subscription
// against one another.
func (l *loader) checkConsumers() {
	type feed struct {
		from         model.Ref
		subscription string
	}
	groups := map[feed][]listener{}
	var feeds []feed
	for _, one := range l.listeners {
		key := feed{one.Listener.From, strings.ToLower(one.Listener.Subscription)}
		if groups[key] == nil {
			feeds = append(feeds, key)
		}
		groups[key] = append(groups[key], one)
	}
	for _, key := range feeds {
		group := groups[key]
		if len(group) == 1 {
			continue
		}
		shared := string(key.from)
		if key.from.Kind() == model.KindTopic {
			shared = fmt.Sprintf("the subscription %q", group[0].Listener.Subscription)
			if !l.checkSubscribers(group, shared) {
				continue
			}
		}
		if ordered, other, found := pick(group, func(one listener) bool { return one.body.has("order_by") }); found {
			l.fail(ordered.body.given["order_by"].name, "A listener with order_by must be the only consumer of "+shared,
				fmt.Sprintf("%s, takes from it too, and could pass an earlier message of the same key. Keep one listener, and raise its concurrency.", other))
		}
	}
}

// checkSubscribers reports whether the group does share one subscription.
func (l *loader) checkSubscribers(group []listener, shared string) bool {
	first := group[0]
	if other, _, found := pick(group, func(one listener) bool { return one.Listener.Subscription != first.Listener.Subscription }); found {
		if other.body.has("subscription") || first.body.has("subscription") { // Or it is their own names that clash.
			l.fail(other.body.at("subscription"), fmt.Sprintf("The subscription %q differs only in letter case from %q", other.Listener.Subscription, first.Listener.Subscription),
				fmt.Sprintf("%s, has the latter. Spell them alike to share one, or rename one.", first))
		}
		return false
	}
	agree := func(setting string, same func(a, b *model.Listener) bool) {
		differs := func(one listener) bool { return !one.body.bad[setting] && !same(one.Listener, first.Listener) }
		if other, _, found := pick(group, differs); found && !first.body.bad[setting] {
			l.fail(other.body.at(setting), fmt.Sprintf("The listeners of %s differ in %s", shared, setting),
				fmt.Sprintf("%s, shares it, and the setting belongs to the subscription. Give them the same, or each its own subscription.", first))
		}
	}
	agree("selector", func(a, b *model.Listener) bool { return strings.TrimSpace(a.Selector) == strings.TrimSpace(b.Selector) })
	agree("durable", func(a, b *model.Listener) bool { return a.Durable == b.Durable })
	if local, other, found := pick(group, func(one listener) bool { return one.Listener.NoLocal }); found {
		l.fail(local.body.given["no_local"].name, "no_local cannot be used on a shared subscription",
			fmt.Sprintf("%s, shares %s, and would miss what this listener skips. Remove no_local, or give each its own subscription.", other, shared))
	}
	return true
}

// pick returns the first of several listeners that matches, and another.
func pick(group []listener, matches func(listener) bool) (match, other listener, found bool) {
	switch i := slices.IndexFunc(group, matches); {
	case i < 0:
		return match, other, false
	case i == 0:
		return group[0], group[1], true
	default:
		return group[i], group[0], true
	}
}

func (one listener) String() string { return fmt.Sprintf("%s, at %s", one.Ref, one.Pos) }
