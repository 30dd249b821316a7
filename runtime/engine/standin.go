package engine

import (
	"context"
	"strconv"

	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// To start, stop or pause a keeper's stand-in is to do so on every member.
const (
	standingStopped = iota
	standingPaused
	standingOpen
)

// wantedKey starts the store's key of an owner that was started or stopped by
// hand, which must outlast the keeper that was told.
const wantedKey = "wanted:"

// lending is how an owner's retries reach the members that run it.
type lending struct {
	due chan []store.Claim
	// rewind says that some have come back.
	rewind chan struct{}
}

func (k *Keeper) lending(ref model.Ref) *lending {
	l, _ := k.lendings.LoadOrStore(ref, &lending{due: make(chan []store.Claim), rewind: make(chan struct{}, 1)})
	return l.(*lending)
}

// recall decides whether a new stand-in is wanted.
func (k *Keeper) recall(o *owner) {
	key := wantedKey + string(o.Ref)
	given, err := strconv.ParseBool(string(k.store.Get(key)))
	if o.wanted = o.AutoStart; err == nil && given == o.AutoStart {
		k.store.Put(key, nil)
	} else if err == nil {
		o.wanted = given
	}
	if o.wanted {
		o.standing.Store(standingOpen)
	}
}

// remember saves that an owner is to run, or not.
func (k *Keeper) remember(o *owner, wanted bool) error {
	var value []byte
	if wanted != o.AutoStart {
		value = strconv.AppendBool(nil, wanted)
	}
	k.store.Put(wantedKey+string(o.Ref), value)
	return k.store.Sync()
}

func (k *Keeper) open(o *owner) error {
	if o.Listener != nil {
		k.deleting.Lock()
		defer k.deleting.Unlock()
		if _, err := o.subscribe(); err != nil {
			return err
		}
	}
	k.lend(o)
	return nil
}

// lend has the members run the owner, and hands out its retries.
func (k *Keeper) lend(o *owner) {
	ctx, cancel := context.WithCancel(o.work)
	ended, l := make(chan struct{}), k.lending(o.Ref)
	o.stopLending = func() {
		cancel()
		<-ended
	}
	o.container.Retries().Refresh()
	k.lenders.Go(func() {
		defer close(ended)
		for ctx.Err() == nil && k.store.Err() == nil {
			l.run(ctx, o)
		}
	})
	o.standing.Store(standingOpen)
}

// run reads the lanes from their start, until it is to do so again.
func (l *lending) run(ctx context.Context, o *owner) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		select {
		case <-l.rewind:
			cancel()
		case <-ctx.Done():
		}
	}()
	o.container.Retries().Run(ctx, func(claims []store.Claim) {
		select {
		case l.due <- claims:
		case <-ctx.Done():
			o.engine.store.Release(claims...)
		}
	})
	cancel()
	<-ended
}

// shut returns once no member runs the owner. One that is replaced runs on.
func (k *Keeper) shut(o *owner, standing int32) {
	if !o.leaving.Load() {
		o.standing.Store(standing)
		k.settle(o.Ref)
	}
	o.stopLending()
}
