package netsource

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func readNow(fd uintptr, p []byte) (int, error)  { return transfer(unix.SYS_RECVFROM, fd, p) }
func writeNow(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_SENDTO, fd, p) }

// transfer makes a call that cannot block, without telling Go's scheduler. That
// would hand the processor to another thread whenever a write takes a little
// long, as one does that wakes a peer on this machine.
func transfer(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0) //nolint:gosec // The form that package unsafe allows.
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
