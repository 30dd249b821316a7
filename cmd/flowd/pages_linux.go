package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const ownProgram = "/proc/self/exe"

// shedStartPages frees the pages of the program that only its start needed.
// Each library has code that runs once, and the kernel maps what lies around
// it too, so by then nearly all of the program is in memory.
//
// It unmaps them all, and gives the daemon time to map again those that it
// uses, which takes no disk. The rest then leave the page cache, unless another
// process has them mapped. One that is needed later is read again.
func shedStartPages(ctx context.Context) error {
	// It is long, so that a daemon which keeps restarting finds them all cached.
	const warmingUp = time.Minute
	path, pathErr := os.Readlink(ownProgram)
	smaps, smapsErr := os.ReadFile("/proc/self/smaps")
	if err := errors.Join(pathErr, smapsErr); err != nil {
		return err
	}
	for _, m := range pristineMappings(string(smaps), path) {
		if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED); errno != 0 {
			return errno
		}
	}
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(warmingUp):
	}
	program, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer program.Close()
	return unix.Fadvise(int(program.Fd()), 0, 0, unix.FADV_DONTNEED)
}

type region struct{ start, end uintptr }

// pristineMappings returns the mappings of a file that can be read from it
// again. Being read-only is not enough: a loader or a debugger may have written
// there, and such pages are anonymous, or swapped out.
func pristineMappings(smaps, path string) (found []region) {
	var m region
	var pristine bool
	for line := range strings.Lines(smaps) {
		var access string
		switch name, value, _ := strings.Cut(line, " "); {
		case !strings.HasSuffix(name, ":"):
			_, err := fmt.Sscanf(line, "%x-%x %s", &m.start, &m.end, &access)
			pristine = err == nil && !strings.Contains(access, "w") && strings.HasSuffix(line, " "+path+"\n")
		case name == "Anonymous:" || name == "Swap:":
			pristine = pristine && strings.TrimSpace(value) == "0 kB"
		case name == "VmFlags:" && pristine: // It ends an entry.
			found = append(found, m)
		}
	}
	return found
}
