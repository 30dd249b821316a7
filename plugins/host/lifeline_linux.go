package host

import (
	"os"

	"golang.org/x/sys/unix"
)

// armLifeline has the kernel kill the process group when the pipe's other end
// closes, by making SIGKILL the signal that announces input. Unlike a
// parent-death signal it reaches the plugin's children too, and unlike the
// SDKs' own watch it works on a plugin that is frozen.
func armLifeline(pipe *os.File, group int) error {
	for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(pipe.Fd(), setting[0], setting[1]); err != nil {
			return err
		}
	}
	return nil
}
