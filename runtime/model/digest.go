package model

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// Digest stands for all that a part of a configuration means. Where in a file
// that part stands does not count. A reload leaves alone what keeps its digest.
type Digest [sha256.Size]byte

func digestOf(parts ...any) Digest {
	text, _ := json.Marshal(parts) // A definition's settings came from JSON.
	return sha256.Sum256(text)
}

// Digester makes the digests of one definition's parts.
type Digester struct {
	authorities map[string]Digest
	chains      map[*Chain]Digest
}

// Digester returns one for d.
func (d *Definition) Digester() Digester {
	return Digester{authorities: d.Authorities, chains: map[*Chain]Digest{}}
}

// Owner returns the digest of an owner with its chains.
func (d Digester) Owner(o *Owner) Digest {
	events := map[string]Digest{}
	for name, handlers := range o.Events {
		events[name] = d.handlers(handlers)
	}
	var key Expr
	if o.Listener != nil {
		key = o.Listener.Key
	}
	return digestOf(o, o.Listener, expressions(key), o.Type, d.Config(o.Config), d.handlers(o.Chain), d.handlers(o.OnError), events)
}

// Config returns the digest of a component's settings.
func (d Digester) Config(config api.Config) Digest {
	parts := []any{config}
	for _, path := range slices.Sorted(maps.Keys(d.authorities)) {
		if bytes.Contains(config.Fixed, []byte(path)) {
			parts = append(parts, d.authorities[path])
		}
	}
	return digestOf(parts...)
}

func (d Digester) handlers(handlers []*Handler) Digest {
	var parts []any
	for _, h := range handlers {
		parts = append(parts, h, h.Type, d.Config(h.Config), expressions(h.Args...), expressions(h.Condition))
		for _, branch := range h.Cases {
			parts = append(parts, expressions(branch.Condition), d.handlers(branch.Chain))
		}
		if h.Called != nil {
			if _, known := d.chains[h.Called]; !known {
				d.chains[h.Called] = d.handlers(h.Called.Handlers)
			}
			parts = append(parts, d.chains[h.Called])
		}
	}
	return digestOf(parts...)
}

func expressions(all ...Expr) Digest {
	digests := make([]Digest, len(all))
	for i, e := range all {
		if e != nil {
			digests[i] = e.Digest()
		}
	}
	return digestOf(digests)
}

// MarshalText keeps a digest short within another.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }
