package filesource

import (
	"context"
	"log/slog"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// poll is the time between rounds when nothing is heard. Network file
	// systems report no changes, and a process may run out of watches.
	poll = time.Second
	// Listing takes at most one part in so many of the time.
	busyShare, idleShare = 5, 500
	// maxPause and maxPoll bound the waits that a slow listing leads to.
	maxPause, maxPoll = time.Second, 30 * time.Second
)

// watcher waits for changes in folders.
type watcher struct {
	// notify is nil if the system has none to give.
	notify  *fsnotify.Watcher
	changed chan struct{}
	done    chan struct{}
}

func newWatcher(log *slog.Logger) *watcher {
	w := &watcher{changed: make(chan struct{}, 1), done: make(chan struct{})}
	var err error
	if w.notify, err = fsnotify.NewWatcher(); err != nil {
		log.Warn("cannot be told of changes to files, so will poll for them", "error", err)
		return w
	}
	go w.listen()
	return w
}

// listen turns any number of events into one wake-up. An error, such as lost
// events, is one too.
func (w *watcher) listen() {
	defer close(w.done)
	for open := true; open; {
		select {
		case _, open = <-w.notify.Events:
		case _, open = <-w.notify.Errors:
		}
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) close() {
	if w.notify != nil {
		_ = w.notify.Close() // Nothing is left to do about a failure.
		<-w.done
	}
}

// watch makes folders the ones that are watched. It says whether any is new,
// in which case a change to it may have gone unheard.
func (w *watcher) watch(folders map[string]bool) (added bool) {
	if w.notify == nil {
		return false
	}
	watched := map[string]bool{}
	for _, folder := range w.notify.WatchList() {
		if watched[folder] = true; !folders[folder] {
			_ = w.notify.Remove(folder) // It may be gone already.
		}
	}
	before := len(w.notify.WatchList())
	for folder := range folders {
		if !watched[folder] {
			_ = w.notify.Add(folder) // The poll covers what cannot be watched.
		}
	}
	// Two names of one folder make one watch, so only the count can tell.
	return len(w.notify.WatchList()) > before
}

// wait returns after a change, at due if that is not zero, or when it is time
// to poll. cost is how long a listing takes.
func (w *watcher) wait(ctx context.Context, due time.Time, cost time.Duration) {
	select {
	case <-time.After(min(cost*busyShare, maxPause)):
	case <-ctx.Done():
		return
	}
	patience := min(max(poll, cost*idleShare), maxPoll)
	if !due.IsZero() {
		patience = min(patience, time.Until(due))
	}
	select {
	case <-w.changed:
	case <-time.After(patience):
	case <-ctx.Done():
	}
}
