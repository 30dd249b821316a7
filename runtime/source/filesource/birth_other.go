//go:build !linux

package filesource

import (
	"os"

	"golang.org/x/sys/unix"
)

// birthOf returns when file was made, in Unix nanoseconds, or 0 if its file
// system does not say.
func birthOf(file *os.File) int64 {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return 0
	}
	return stat.Btim.Nano()
}
