package chain

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// MaxState is the most that the JSON of state may take.
const MaxState = 1 << 20

// Values are JSON values by name.
type Values map[string]json.RawMessage

// Memory is what remember has kept. It never changes, and nil is an empty one.
type Memory struct {
	Owner, Connection Values
	// state has both; a connection's value hides the owner's of the same name.
	state []byte
}

// NewMemory returns the memory of those values.
func NewMemory(owner, connection Values) *Memory {
	m := &Memory{Owner: owner, Connection: connection}
	m.state = owner.With(connection).JSON()
	return m
}

// State returns what expressions read as state.
func (m *Memory) State() []byte {
	if m == nil {
		return nil
	}
	return m.state
}

// Values returns the owner's and the connection's.
func (m *Memory) Values() (owner, connection Values) {
	if m == nil {
		return nil, nil
	}
	return m.Owner, m.Connection
}

// With returns v with the changes, of which null removes a value.
func (v Values) With(changes Values) Values {
	changed := Values{}
	maps.Copy(changed, v)
	for name, value := range changes {
		if changed[name] = value; len(value) == 0 || string(value) == "null" {
			delete(changed, name)
		}
	}
	return changed
}

// JSON returns v as an object, in which each value is as it was given.
func (v Values) JSON() []byte {
	object := []byte{'{'}
	for i, name := range slices.Sorted(maps.Keys(v)) {
		if i > 0 {
			object = append(object, ',')
		}
		quoted, _ := json.Marshal(name) // Any string can be written.
		object = append(append(append(object, quoted...), ':'), v[name]...)
	}
	return append(object, '}')
}

// Remember holds changes to the owner's values and to the connection's. The
// remaining handlers see them at once.
func (x *Exchange) Remember(owner, connection Values) error {
	knownOwner, knownConnection := x.Recall().Values()
	memory := NewMemory(knownOwner.With(owner), knownConnection.With(connection))
	if len(memory.state) > MaxState {
		return api.Reject(fmt.Errorf("state would take %d bytes, and the limit is %s", len(memory.state), api.Size(MaxState)))
	}
	x.Whole().Remembered, x.State = memory, memory.state
	return nil
}
