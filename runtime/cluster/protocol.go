// Package cluster runs one set of flows on many daemons that share a store.
//
// The store has one writer. The daemon that holds the fleet's lease is the
// keeper: it has the store and the destinations, and decides who runs which
// owner (keeper.go, grants.go). Every daemon, that one too, is a member: its
// engine reaches them through a session (member.go, session.go), in requests
// that each carry a batch (storeops.go, destinationops.go).
//
// A session that ends takes its claims and grants with it, and can write nothing
// more: that is the fence on a member. A keeper that stops hands its sessions on
// to the next (handover.go). One that crashes ends them all, and the members
// start over as after a crash of their own.
//
// What is long or rare, such as browsing, is a call on a link of its own (calls.go).
package cluster

import (
	"encoding/gob"
	"errors"
	"io"
	"reflect"
	"sync"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/store"
)

// protocolVersion changes when daemons of two releases cannot work together.
// Fields may be added without it.
const protocolVersion = 1

// hello starts a link. It has a session or a call.
type hello struct {
	Version         int
	Daemon, Session string
	// Resume says that the keeper before has handed the session on.
	Resume bool
	Call   any
}

type request struct {
	ID uint64
	Op op
}

// reply answers a hello, a request or a call. More says that another follows.
type reply struct {
	ID    uint64
	Value any
	Fault *fault
	More  bool
	// Moved is a keeper's last word. It has acted on just those requests that it
	// has answered.
	Moved bool
}

var (
	errNotKeeper = errors.New("that daemon does not keep the store")
	errMoved     = control.Errorf(control.ErrUnavailable, "another daemon is taking over the store: try again")
)

// faultKinds are the errors that keep their kind on a link. The list only grows.
var faultKinds = []error{
	errNotKeeper, control.ErrNotFound, control.ErrInvalid, control.ErrConflict, control.ErrTooLarge, control.ErrFull, control.ErrUnavailable,
}

// fault is an error on a link. Kind counts from 1.
type fault struct {
	Kind int
	Text string
}

func faultOf(err error) *fault {
	if err == nil {
		return nil
	}
	for i, kind := range faultKinds {
		if errors.Is(err, kind) {
			return &fault{i + 1, err.Error()}
		}
	}
	return &fault{Text: err.Error()}
}

func (f *fault) err() error {
	if f == nil {
		return nil
	} else if f.Kind < 1 || f.Kind > len(faultKinds) {
		return errors.New(f.Text)
	}
	return control.Errorf(faultKinds[f.Kind-1], "%s", f.Text)
}

// register names the types that travel. A daemon outside a cluster never calls it.
var register = sync.OnceFunc(func() {
	for _, value := range []any{
		cancelOp{}, confirmOp{}, appendOp{}, logsOp{}, lastOp{}, readOp{}, claimOp{}, ackOp{}, releaseOp{}, backlogOp{}, knownOp{}, getOp{}, putOp{}, syncOp{},
		postOp{}, consumeOp{}, takeOp{}, inspectOp{}, closeOp{}, tidyOp{}, dueOp{}, behindOp{}, oldestOp{}, statusOp{}, declareOp{}, newsOp{}, doneOp{}, resignOp{},
		lasts{}, page{}, delivery{}, known{}, posted{}, lag{}, age{}, overview{}, news{}, outlook{}, store.Backlog{},
		browseCall{}, deadLettersCall{}, clearCall{}, ownerCall{}, deleteCall{}, backupCall{}, tapCall{}, workCall{},
		control.Stored{}, control.DeadLetter{}, control.TapEvent{}, control.Status{},
	} {
		gob.RegisterName("flowd."+reflect.TypeOf(value).Name(), value)
	}
})

// conn sends and receives values on a link. One goroutine receives.
type conn struct {
	link    io.ReadWriteCloser
	in      *gob.Decoder
	sending sync.Mutex
	out     *gob.Encoder
}

func newConn(link io.ReadWriteCloser) *conn {
	return &conn{link: link, in: gob.NewDecoder(link), out: gob.NewEncoder(link)}
}

// send closes the link if it cannot, so whoever receives finds out.
func (c *conn) send(value any) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	err := c.out.Encode(value)
	if err != nil {
		go c.close()
	}
	return err
}

func (c *conn) close() { _ = c.link.Close() } // A link's Close cannot fail.

// packs are records on a link. They lose their Seq.
type packs [][]byte

func pack(records []*broker.Record) (all packs, err error) {
	for len(records) > 0 && err == nil {
		size := 0
		for i := 0; i < len(records) && size < broker.PackSize; i++ {
			size += store.Weight(records[i]) - 256
		}
		var data []byte
		data, records, err = broker.AppendPack(make([]byte, 0, size), 0, records)
		all = append(all, data)
	}
	return all, err
}

func (all packs) records() (records []*broker.Record, err error) {
	for _, data := range all {
		opened, err := broker.ReadPack(data)
		if err != nil {
			return nil, err
		}
		for record, err := range opened.Records(0) {
			if err != nil {
				return nil, err
			}
			record.Seq, records = 0, append(records, record)
		}
	}
	return records, nil
}

// run is claims on one cursor.
type run struct {
	Cursor      string
	Seqs        []uint64
	Sizes       []int
	Redelivered []bool
}

// runsOf leaves out the claims of messages that are not stored.
func runsOf(claims []store.Claim) (runs []run) {
	var cursor *store.Cursor
	for _, claim := range claims {
		if claim.Cursor == nil {
			continue
		} else if claim.Cursor != cursor {
			cursor, runs = claim.Cursor, append(runs, run{Cursor: claim.Cursor.ID()})
		}
		r := &runs[len(runs)-1]
		r.Seqs, r.Sizes, r.Redelivered = append(r.Seqs, claim.Record.Seq), append(r.Sizes, len(claim.Record.Body)), append(r.Redelivered, claim.Redelivered)
	}
	return runs
}

// delivery is claims with their records.
type delivery struct {
	Runs    []run
	Records packs
}

func (d delivery) claims(s *store.Store) ([]store.Claim, error) {
	records, err := d.Records.records()
	if err != nil {
		return nil, err
	}
	claims := make([]store.Claim, 0, len(records))
	for _, r := range d.Runs {
		cursor := s.CursorOf(r.Cursor)
		for i, seq := range r.Seqs {
			record := records[len(claims)]
			record.Seq, claims = seq, append(claims, store.Claim{Record: record, Cursor: cursor, Redelivered: r.Redelivered[i]})
		}
	}
	return claims, nil
}
