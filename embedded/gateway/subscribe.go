package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/flowd/flowd/plugins/api"
)

// subscription is a client's interest in a subject. It gets the messages of the
// topics that match, and answers to the connection's own requests.
type subscription struct {
	sid, pattern string
	// limit, unless it is 0, is how many messages it ends after.
	delivered, limit int
	stop             context.CancelFunc
	following        sync.WaitGroup
}

// subscriptions are a connection's, under its lock.
type subscriptions struct {
	bySID map[string]*subscription
	// byKey finds those that a subject may match, among a client's many inboxes:
	// a pattern with a wildcard has the empty key, and any other is its own.
	byKey map[string][]*subscription
	// followers counts the goroutines of all, ended ones included.
	followers *sync.WaitGroup
}

func newSubscriptions() subscriptions {
	return subscriptions{bySID: map[string]*subscription{}, byKey: map[string][]*subscription{}, followers: new(sync.WaitGroup)}
}

func (s *subscription) key() string {
	if strings.ContainsAny(s.pattern, "*>") {
		return ""
	}
	return s.pattern
}

func (c *connection) subscribe(op *operation) {
	topics := slices.DeleteFunc(c.daemon.Topics(), func(topic string) bool { return !matches(op.subject, topic) })
	if kind, _, _ := strings.Cut(op.subject, "."); kind == "queue" {
		c.refuse("Subscription", op.subject, errors.New("a queue's messages need acknowledging: use flowd receive, or a topic"))
		return
	} else if len(topics) == 0 && kind == "topic" {
		c.refuse("Subscription", op.subject, errors.New("there is no such topic"))
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &subscription{sid: op.sid, pattern: op.subject, stop: stop}
	c.mu.Lock()
	repeated, crowded := c.bySID[s.sid] != nil, len(c.bySID) >= maxSubscriptions
	if !repeated && !crowded {
		c.bySID[s.sid], c.byKey[s.key()] = s, append(c.byKey[s.key()], s)
	}
	c.mu.Unlock()
	if repeated || crowded {
		if stop(); !repeated {
			c.tell("Maximum Subscriptions Exceeded")
		}
		return
	}
	for _, topic := range topics {
		if err := c.follow(ctx, s, topic, op.group); err != nil {
			c.unsubscribe(s.sid, 0)
			c.refuse("Subscription", op.subject, err)
			return
		}
	}
}

// follow subscribes to a topic at once, and delivers from it until ctx ends.
func (c *connection) follow(ctx context.Context, s *subscription, topic, group string) error {
	if c.follows.Add(1) > maxFollows {
		c.follows.Add(-1)
		return fmt.Errorf("NATS clients have %d subscriptions to topics, and can have no more", maxFollows)
	}
	run, err := c.daemon.Subscribe(topic, group)
	if err != nil {
		c.follows.Add(-1)
		return err
	}
	var header []byte
	var broken error
	deliver := func(messages []api.Message) error {
		broken = c.write(func() {
			for i := range messages {
				if c.settings.Headers {
					header = appendHeader(header[:0], messages[i].Headers)
				}
				c.deliver(s, topic, header, messages[i].Body)
			}
		})
		return broken
	}
	s.following.Add(1)
	c.followers.Go(func() {
		defer s.following.Done()
		defer c.follows.Add(-1)
		if err := run(ctx, deliver); ctx.Err() == nil && broken == nil {
			c.drop(err)
		}
	})
	return nil
}

// deliver writes a message, unless the subscription has had its last. c.mu is held.
func (c *connection) deliver(s *subscription, subject string, header, body []byte) {
	if s.limit > 0 && s.delivered >= s.limit {
		return
	}
	writeMessage(c.out, subject, s.sid, header, body)
	if s.delivered++; s.delivered == s.limit {
		c.remove(s)
	}
}

// reply gives an answer to this connection's subscriptions, and to nothing
// else, whatever its subject. It says whether there was one. c.mu is held.
func (c *connection) reply(subject string, header, body []byte) (heard bool) {
	for _, s := range slices.Concat(c.byKey[subject], c.byKey[""]) {
		if matches(s.pattern, subject) {
			c.deliver(s, subject, header, body)
			heard = true
		}
	}
	return heard
}

// remove ends a subscription. c.mu is held.
func (c *connection) remove(s *subscription) {
	s.stop()
	delete(c.bySID, s.sid)
	key := s.key()
	if c.byKey[key] = slices.DeleteFunc(c.byKey[key], func(other *subscription) bool { return other == s }); len(c.byKey[key]) == 0 {
		delete(c.byKey, key)
	}
}

// unsubscribe ends a subscription once it has had limit messages. If that is
// now, it returns when those that were taken for it are written.
func (c *connection) unsubscribe(sid string, limit int) {
	c.mu.Lock()
	s := c.bySID[sid]
	ends := s != nil && limit <= s.delivered
	if ends {
		c.remove(s)
	} else if s != nil {
		s.limit = limit
	}
	c.mu.Unlock()
	if ends {
		s.following.Wait()
	}
}

func (c *connection) unsubscribeAll() {
	c.mu.Lock()
	for _, s := range c.bySID {
		c.remove(s)
	}
	c.mu.Unlock()
	c.followers.Wait()
}
