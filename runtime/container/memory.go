package container

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/store"
)

// memory is what the owner remembers. Each change is a record with all of it.
type memory struct {
	log *store.Log
	// turn is held from reading current until its successor is posted. It is
	// nil if no handler changes anything.
	turn    chan struct{}
	current *chain.Memory
}

func (m *memory) load(ctx context.Context, s *store.Store, owner string, changes bool) error {
	name := owner + destination.StateSuffix
	if !changes && s.Existing(name) == nil {
		return nil
	}
	if m.log = s.Log(name); changes {
		m.turn = make(chan struct{}, 1)
	}
	return m.read(ctx)
}

func (m *memory) read(ctx context.Context) error {
	if m.log == nil {
		return nil
	}
	record, err := m.log.Latest(ctx)
	if record == nil {
		return err
	}
	var values chain.Values
	if err := json.Unmarshal(record.Body, &values); err != nil {
		return fmt.Errorf("reading what it remembers: %w", err)
	}
	m.current = chain.NewMemory(values, nil)
	return nil
}

func (m *memory) shared() bool { return m.turn != nil }

// take waits for the turn, and says whether it came before ctx ended.
func (m *memory) take(ctx context.Context) bool {
	if !m.shared() {
		return true
	}
	select {
	case m.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *memory) give() {
	if m.shared() {
		<-m.turn
	}
}

// hold adds the state to x's sends, if x has changed it.
func (m *memory) hold(x *chain.Exchange) {
	if x.Remembered == nil || !m.shared() {
		return
	}
	known, _ := m.current.Values()
	if state := x.Remembered.Owner.JSON(); !bytes.Equal(state, known.JSON()) {
		record := &broker.Record{Body: state, Priority: api.DefaultPriority}
		x.Sends = append(x.Sends, destination.Send{Record: record, Log: m.log, Forced: true, Rank: destination.Closing})
	}
}

// posted takes in that x's sends are on their way.
func (m *memory) posted(x *chain.Exchange) {
	if x.Remembered != nil && m.shared() {
		m.current = chain.NewMemory(x.Remembered.Owner, nil)
	}
}

// rerun returns the send of a trigger's next run of it. That has the same id
// with "+1" added, then "+2", and so on.
func (c *Container) rerun(it *item) destination.Send {
	record, now := c.successor(it), time.Now()
	id, runs := record.ID, 0
	if at := strings.LastIndexByte(id, '+'); record.Note.Rerun && at >= 0 {
		runs, _ = strconv.Atoi(id[at+1:])
		id = id[:at]
	}
	record.ID, record.Due, record.Settles = id+"+"+strconv.Itoa(runs+1), now.Round(0), broker.Receipt{}
	record.Note = &broker.Note{Rerun: true, Stage: record.Note.Stage}
	return destination.Send{Record: record, Log: c.retries.Place(record, now), Forced: true, Rank: destination.Closing}
}
