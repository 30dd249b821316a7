package destination

import (
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// inboxPrefix starts the address of an inbox.
const inboxPrefix = "inbox."

// inboxes are JMS's temporary queues: each lives in memory while one request
// waits for its answer. An answer that comes later, or second, is dropped.
type inboxes struct {
	open sync.Map
	// elsewhere is set for a keeper, all of whose inboxes are its clients'.
	elsewhere func(client, address string, record *broker.Record)
}

// OpenInbox returns an address to reply to, and where the answer arrives.
func (s *Set) OpenInbox() (address string, answer <-chan *broker.Record, closeInbox func()) {
	address, inbox := inboxPrefix+rand.Text(), make(chan *broker.Record, 1)
	if s.keeper != nil {
		address += "." + s.keeper.Name()
	}
	s.inboxes.open.Store(address, inbox)
	return address, inbox, func() { s.inboxes.open.Delete(address) }
}

// Answer hands a reply to the request that waits for it at address, if one does.
func (s *Set) Answer(address string, record *broker.Record) {
	if s.shared() {
		s.inboxes.elsewhere(address[strings.LastIndexByte(address, '.')+1:], address, record)
	} else if inbox, ok := s.inboxes.open.LoadAndDelete(address); ok {
		inbox.(chan *broker.Record) <- record
	}
}

// CheckReplyTo refuses an address that no reply could be sent to.
func (s *Set) CheckReplyTo(address string) error {
	if address == "" || strings.HasPrefix(address, inboxPrefix) || s.listing.Load().byRef[model.Ref(address)] != nil {
		return nil
	}
	return control.Errorf(control.ErrInvalid, "reply_to is %.200q, but there is no such destination", address)
}

// PrepareReply is Prepare for the inbox or destination at address.
func (s *Set) PrepareReply(address string, m *api.Message, sender model.Ref) (send Send, err error) {
	if d := s.listing.Load().byRef[model.Ref(address)]; d != nil {
		send, err = d.Prepare(new(broker.Record), m, Options{Sender: sender}, time.Now())
	} else if err = s.CheckReplyTo(address); err == nil {
		send, err = Send{Record: new(broker.RecordOf(m)), Inbox: address}, s.CheckSize(m)
	}
	send.Rank = Closing
	return send, err
}
