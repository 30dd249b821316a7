package tlsconfig

import (
	"log/slog"
	"os"
	"slices"
	"sync"
)

// watched is a value made from files, and made again when they change. It
// looks at them when asked, which costs little beside a handshake.
type watched[T any] struct {
	log   *slog.Logger
	load  func() (T, error)
	files []string

	mu    sync.Mutex
	seen  []os.FileInfo
	value T
}

func watch[T any](log *slog.Logger, load func() (T, error), files ...string) (*watched[T], error) {
	w := &watched[T]{log: log, load: load, files: files}
	w.seen = w.look()
	var err error
	w.value, err = load()
	return w, err
}

func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.look()
	if slices.EqualFunc(now, w.seen, unchanged) {
		return w.value
	}
	w.seen = now
	if value, err := w.load(); err != nil {
		// So it is midway through a renewal, with a new certificate and an old key.
		w.log.Warn("keeping the previous certificate, as the changed files cannot be used", "error", err)
	} else {
		w.value = value
		w.log.Info("loaded a changed certificate", "file", w.files[0])
	}
	return w.value
}

// look gives nil for a file that is not there.
func (w *watched[T]) look() []os.FileInfo {
	infos := make([]os.FileInfo, len(w.files))
	for i, file := range w.files {
		infos[i], _ = os.Stat(file)
	}
	return infos
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
