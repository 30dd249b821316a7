package httpapi

import (
	"net/http"
	"time"

	"github.com/flowd/flowd/runtime/control"
)

// backupPatience is how long a caller may leave a piece of a backup unread.
// Until it is cut off, the store keeps finished messages for it.
const backupPatience = 5 * time.Minute

func (s *Server) backup(c *call) error {
	if c.r.Method == http.MethodHead {
		return invalid("ask for a backup with GET")
	}
	defer s.limitWriteOnClose(c)()
	out := &download{call: c, server: s}
	err := s.daemon().Backup(c.r.Context(), out)
	if err == nil || !out.begun {
		return err
	}
	s.options.Log.Warn("a backup broke off", "error", err)
	// Ending normally would pass off a part of the file as all of it.
	panic(http.ErrAbortHandler)
}

// download is an answer that is a file.
type download struct {
	*call
	server *Server
	begun  bool
}

func (d *download) Write(data []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Content-Type", "application/octet-stream")
		d.w.Header().Set("Cache-Control", "no-store")
	}
	// The deadline comes first, so that it cannot replace the one that Close sets.
	if err := http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(backupPatience)); err != nil {
		return 0, err
	} else if d.server.closing.Err() != nil {
		return 0, control.ErrStopping
	}
	return d.w.Write(data)
}
