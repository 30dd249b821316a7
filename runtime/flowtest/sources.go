package flowtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/auth"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/source/httpsource"
	"github.com/flowd/flowd/runtime/source/netsource"
)

// door stands for a source, or stands before a trigger, and lets a test's
// input into its chain.
type door struct {
	run  *run
	ref  model.Ref
	kind string
	// real is what runs behind it, if anything.
	real source.Source

	// The type of source decides which of these are set.
	codec   *codec.Codec
	handler http.Handler
	signer  *auth.Signer
	serve   func(stop context.Context, peer net.Conn, remoteAddr string, inlet source.Inlet)

	// stop and inlet are those of Run.
	stop  context.Context
	inlet source.Inlet
	// Only the test's own goroutine uses peers and inputs.
	peers   map[string]*peer
	inputs  int
	serving sync.WaitGroup
}

func (r *run) sourceType(kind string) source.Type {
	return source.Type{New: func(env source.Env, config api.Config) (_ source.Source, err error) {
		d := &door{run: r, ref: model.Ref(env.Owner), kind: kind, peers: map[string]*peer{}}
		switch kind {
		case "http":
			err = d.openHTTP(env, config)
		case "tcp":
			if d.serve, err = netsource.Unbound(env, config); err == nil {
				err = d.openCodec(env, config)
			}
		case "udp", "file", "stdin":
			err = d.openCodec(env, config)
		}
		return d, err
	}}
}

func (d *door) openHTTP(env source.Env, config api.Config) error {
	// A source's auth block is spelled as the one with which a handler would call it.
	settings, err := api.Decode[struct{ Auth *auth.Outbound }](config)
	if err != nil {
		return err
	}
	d.signer = settings.Auth.Signer(nil)
	d.real, d.handler, err = httpsource.Unbound(env, config)
	return err
}

func (d *door) openCodec(env source.Env, config api.Config) error {
	settings, err := api.Decode[struct{ Codec codec.Config }](config)
	if err == nil {
		d.codec, err = codec.New(settings.Codec, env.MaxMessageSize)
	}
	return err
}

// triggerType puts a door before a trigger that fires with messages.
func (r *run) triggerType(kind source.Type) source.Type {
	return source.Type{Component: kind.Component, New: func(env source.Env, config api.Config) (source.Source, error) {
		trigger, err := kind.New(env, config)
		if waiter, armed := trigger.(source.Waiter); armed {
			return struct {
				*door
				source.Waiter
			}{&door{run: r, ref: model.Ref(env.Owner), real: trigger}, waiter}, err
		}
		return trigger, err
	}}
}

func (d *door) Run(ctx context.Context, inlet source.Inlet) error {
	r := d.run
	r.mu.Lock()
	d.stop, d.inlet, r.doors[d.ref] = ctx, inlet, d
	r.mu.Unlock()
	defer d.serving.Wait()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.doors, d.ref)
	}()
	if d.real != nil {
		return d.real.Run(ctx, inlet)
	}
	<-ctx.Done()
	return nil
}

func (*door) Finite() bool { return false }

func (d *door) Close() error {
	if d.ref.Kind() == model.KindTrigger {
		return d.real.Close()
	}
	return nil
}

func (r *run) door(ref model.Ref) (*door, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := r.doors[ref]; d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("%s is stopped: add a start step before this one", ref)
}
