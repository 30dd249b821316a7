package destination

import (
	"context"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// Listing is the destinations of one configuration. It never changes, and
// shares with the one before it those that both have.
type Listing struct {
	all      []*Destination
	byRef    map[model.Ref]*Destination
	settings map[*Destination]*settings
}

// settings are what a destination has from its block.
type settings struct {
	*model.Destination
	ids *store.Table
}

// Get returns the destination that ref names.
func (l *Listing) Get(ref model.Ref) (*Destination, error) {
	d, ok := l.byRef[ref]
	if !ok {
		return nil, errNoDestination(ref)
	}
	return d, nil
}

func errNoDestination(ref model.Ref) error {
	return control.Errorf(control.ErrNotFound, "there is no destination %q", ref)
}

// List opens those of the destinations that the set lacks. Until Adopt the set
// stays as it is, so a listing that is not used needs no closing. Those that it
// has must keep their persistent and priorities.
func (s *Set) List(ctx context.Context, destinations []*model.Destination) (*Listing, error) {
	l := &Listing{byRef: map[model.Ref]*Destination{}, settings: map[*Destination]*settings{}}
	for _, declared := range destinations {
		ids, err := s.store.Table(ctx, string(declared.Ref)+IDsSuffix+storageOf(declared), declared.DedupeWindow)
		if err != nil {
			return nil, err
		}
		given := &settings{Destination: declared, ids: ids}
		d := s.listing.Load().byRef[declared.Ref]
		if d == nil {
			if d, err = s.open(given); err != nil {
				return nil, err
			}
		}
		l.all, l.byRef[d.Ref], l.settings[d] = append(l.all, d), d, given
	}
	return l, nil
}

// Adopt makes the listing the set's, and closes the destinations that it lacks.
// What they hold stays in the store.
func (s *Set) Adopt(l *Listing) {
	for d, given := range l.settings {
		d.settings.Store(given)
	}
	for _, d := range s.listing.Swap(l).all {
		if l.byRef[d.Ref] == nil {
			d.close(errNoDestination(d.Ref))
		}
	}
}
