package destination

import (
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// plan gathers records by log, so that each log gets them in one append.
type plan struct {
	shipments []*shipment
	// latest is the shipment that each log's next record joins. While there is
	// only one, as mostly, it is nil.
	latest map[*store.Log]*shipment
}

type shipment struct {
	log     *store.Log
	records []*broker.Record
	atomic  bool
}

// add plans records for one log. A crash keeps all of them or none.
func (p *plan) add(log *store.Log, records ...*broker.Record) {
	const enough = 8192
	var s *shipment
	if p.latest != nil {
		s = p.latest[log]
	} else if len(p.shipments) == 1 && p.shipments[0].log == log {
		s = p.shipments[0]
	}
	if s == nil || len(s.records) >= enough {
		s = &shipment{log: log}
		if len(p.shipments) == 1 {
			p.latest = map[*store.Log]*shipment{p.shipments[0].log: p.shipments[0]}
		}
		if p.shipments = append(p.shipments, s); p.latest != nil {
			p.latest[log] = s
		}
	}
	s.records, s.atomic = append(s.records, records...), s.atomic || len(records) > 1
}

func (p *plan) ship() store.Commits {
	commits := make(store.Commits, len(p.shipments))
	for i, s := range p.shipments {
		if s.atomic {
			commits[i] = s.log.AppendAtomic(s.records...)
		} else {
			commits[i] = s.log.Append(s.records...)
		}
	}
	return commits
}
