package loader

import "github.com/flowd/flowd/runtime/model"

// destination is a queue or topic, with the block that it was read from.
type destination struct {
	*model.Destination
	body *body
}

func (l *loader) readDestination(d *declaration) {
	for _, instance := range l.instancesOf(d) {
		b := l.open(d.block, scope{each: instance.each}, l.schema.destination, l.schema.forEach)
		read := &model.Destination{Ref: instance.ref, Pos: position(d.at)}
		l.decodeInto(read, b, l.schema.destination, false)
		if read.Ref != "" {
			l.destinations[read.Ref] = destination{read, b}
			l.definition.Destinations = append(l.definition.Destinations, read)
		}
	}
}

// destinationFor returns the destination ref if its setting can be relied on.
func (l *loader) destinationFor(ref model.Ref, setting string) *model.Destination {
	if d, known := l.destinations[ref]; known && !d.body.bad[setting] {
		return d.Destination
	}
	return nil
}
