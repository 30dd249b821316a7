package destination

import (
	"encoding/json"
	"slices"
)

// nothing is the selector of a subscription that collects no more.
const nothing = "FALSE"

// Supplant is for a listener's subscription that is not durable. If the listener
// had a durable one, that keeps what it has and collects nothing that this one
// gets, or the listener would get it all again when it returns there.
func (s *Subscription) Supplant() {
	d := s.destination
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.subscriptions[s.Name]
	if s.Durable || old == nil || !old.Terms().Configured {
		return
	}
	closed := Terms{Name: s.Name, Durable: true, Configured: true, Filter: Filter{Selector: nothing}}
	_ = closed.compile() // It is a selector.
	if changed, _ := old.change(&closed); !changed {
		return
	}
	// This one began a moment before.
	exact := closed
	exact.Earlier = slices.Clone(closed.Earlier)
	for i, filter := range exact.Earlier {
		exact.Earlier[i].Through = map[string]uint64{}
		for _, lane := range s.lanes {
			log := lane.cursor.Log().Name()
			exact.Earlier[i].Through[log] = min(filter.Through[log], lane.cursor.Floor())
		}
	}
	old.terms.Store(&exact)
	saved, _ := json.Marshal(exact) // It holds only numbers and strings.
	d.set.store.Put(d.storeKey(old.key), saved)
}
