package server_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/tests/need"
)

func TestATrimOnADiskWithNoByteFreeFailsAndLeavesTheServerWhole(t *testing.T) {
	volume := t.TempDir()
	need.Met(t, syscall.Mount("tmpfs", volume, "tmpfs", 0, "size=16m"), "root, to mount a small disk")
	defer func() { must(t, syscall.Unmount(volume, syscall.MNT_DETACH)) }()
	s, err := start(filepath.Join(volume, "data"))
	must(t, err)
	stream, err := s.Open(t.Context(), "queue.a", false)
	must(t, err)
	// Their tombstones take more than is left of the last page.
	for range 400 {
		_, err = stream.Append(t.Context(), []*broker.Record{{Body: []byte("x")}}, false)
		must(t, err)
	}
	filler := filepath.Join(volume, "filler")
	_ = os.Remove(filepath.Join(volume, "data", "reserve"))
	_ = os.WriteFile(filler, make([]byte, 16<<20), 0o600)
	if err := stream.Trim(t.Context(), 399); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("the trim gives %v", err)
	}
	must(t, os.Remove(filler))
	must(t, stream.Trim(t.Context(), 399))
	must(t, s.Close())
}
