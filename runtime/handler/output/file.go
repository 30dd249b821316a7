package output

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

const (
	// maxOpenFiles is how many files a handler keeps open between batches.
	maxOpenFiles = 128
	// maxKnownFiles is how many closed files it remembers the sound size of, so
	// that it need not read them through when it opens them again.
	maxKnownFiles = 4096
	// maxSyncs is how many files of a batch are written at once, so that their syncs overlap.
	maxSyncs = 32
)

type fileSettings struct {
	Path  api.Template `json:"path" flowd:"required,path" doc:"The file to append to. Its folders are made. Parts that come from the message cannot hold a slash, nor lead out of the folder that stands before the first of them."`
	Codec codec.Config `json:"codec" flowd:"choice" default:"lines" doc:"How messages are framed."`
}

func (s *fileSettings) Check() error {
	var pathErr error
	if len(s.Path) > 0 {
		sample := slices.Clone(s.Path)
		for i := 1; i < len(sample); i += 2 {
			sample[i] = "…"
		}
		if _, err := placeOf(sample); err != nil {
			pathErr = &api.SettingError{Name: "path", Err: err}
		}
	}
	return errors.Join(pathErr, s.Codec.Check())
}

// File returns the file handler.
func File() api.HandlerType {
	return api.HandlerOf(api.Spec{
		Name: "file",
		Doc:  "Appends the message to a file, and passes it on once it is on disk.",
	}, func(_ context.Context, env api.Env, settings *fileSettings) (*appender, error) {
		framing, err := codec.New(settings.Codec, env.MaxMessageSize)
		if err != nil {
			return nil, err
		}
		return &appender{env: env, codec: framing, files: map[place]*target{}}, nil
	})
}

// appender is a running file handler.
type appender struct {
	env   api.Env
	codec *codec.Codec

	mu    sync.Mutex
	files map[place]*target
	// open and closed hold the targets that no worker is using, the least
	// recently used first.
	open, closed list.List
}

func (a *appender) Process(ctx context.Context, settings *fileSettings, message *api.Message) error {
	return processOne(ctx, a, settings, message)
}

func (a *appender) ProcessBatch(ctx context.Context, items []api.Item[fileSettings]) {
	write := func(share *share) error {
		file := a.borrow(share.place)
		defer a.giveBack(file)
		if err := file.append(ctx, share.items); err != nil {
			fail(share.items, err)
		}
		return nil
	}
	var writing errgroup.Group
	writing.SetLimit(maxSyncs)
	shares := shareOut(items)
	for i, share := range shares {
		if i == len(shares)-1 {
			_ = write(share) // Mostly it is the only one, and needs no goroutine.
		} else {
			writing.Go(func() error { return write(share) })
		}
	}
	_ = writing.Wait() // The items have the errors.
}

// share is the part of a batch that goes to one file.
type share struct {
	place place
	items []*api.Item[fileSettings]
}

// shareOut groups items by file, and rejects those whose path is not allowed.
func shareOut(items []api.Item[fileSettings]) []*share {
	var shares []*share
	var last *share
	byPlace := map[place]*share{}
	for i := range items {
		item := &items[i]
		if last == nil || item.Settings != items[i-1].Settings && !slices.Equal(item.Settings.Path, items[i-1].Settings.Path) {
			at, err := placeOf(item.Settings.Path)
			if err != nil {
				item.Err, last = api.Reject(&api.SettingError{Name: "path", Err: err}), nil
				continue
			}
			if last = byPlace[at]; last == nil {
				last = &share{place: at}
				byPlace[at], shares = last, append(shares, last)
			}
		}
		last.items = append(last.items, item)
	}
	return shares
}

func (a *appender) borrow(at place) *target {
	a.mu.Lock()
	defer a.mu.Unlock()
	file := a.files[at]
	if file == nil {
		file = &target{place: at, codec: a.codec, log: a.env.Log, turn: newTurn()}
		a.files[at] = file
	} else if file.users == 0 {
		// Removing an element from a list that it is not in does nothing.
		a.open.Remove(file.idle)
		a.closed.Remove(file.idle)
	}
	file.users++
	return file
}

func (a *appender) giveBack(file *target) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if file.users--; file.users > 0 {
		return
	}
	file.idle = a.open.PushBack(file)
	if a.open.Len() > maxOpenFiles {
		oldest := a.open.Remove(a.open.Front()).(*target)
		oldest.close()
		oldest.idle = a.closed.PushBack(oldest)
	}
	if a.closed.Len() > maxKnownFiles {
		delete(a.files, a.closed.Remove(a.closed.Front()).(*target).place)
	}
}

func (a *appender) Close() error {
	for _, file := range a.files {
		file.close()
	}
	return nil
}
