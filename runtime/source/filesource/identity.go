package filesource

import (
	"errors"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// identity tells apart the files that exist at one moment. Over time it does
// not, as inodes are used again.
type identity struct {
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

// stamp changes whenever a file does. Its times are Unix nanoseconds.
type stamp struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
	Changed  int64 `json:"changed"`
}

type fileInfo struct {
	identity
	stamp
	regular, deleted bool
}

func statPath(path string) (fileInfo, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return infoOf(&stat), err
}

func statFile(file *os.File) (fileInfo, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return infoOf(&stat), err
}

func infoOf(stat *unix.Stat_t) fileInfo {
	return fileInfo{
		identity: identity{Device: uint64(stat.Dev), Inode: stat.Ino}, //nolint:unconvert // Dev's type depends on the system.
		stamp:    stamp{Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()},
		regular:  stat.Mode&unix.S_IFMT == unix.S_IFREG,
		deleted:  stat.Nlink == 0,
	}
}

// window is how many bytes a fingerprint covers at either end.
const window = 1024

// fingerprint recognises a file by both ends of the first Size bytes. The
// start alone would not do: many files begin with the same lines.
type fingerprint struct {
	Size int64  `json:"size"`
	Head uint32 `json:"head"`
	Tail uint32 `json:"tail"`
}

func fingerprintOf(file io.ReaderAt, size int64) (fingerprint, error) {
	head, headErr := checksum(file, 0, min(window, size))
	tail, tailErr := checksum(file, max(0, size-window), size)
	return fingerprint{Size: size, Head: head, Tail: tail}, errors.Join(headErr, tailErr)
}

// extend returns the fingerprint once data, read at offset, is included. data
// must start a window before what is new in it, or at the file's start.
func (f fingerprint) extend(data []byte, offset int64) fingerprint {
	end := offset + int64(len(data))
	if end <= f.Size {
		return f
	}
	if offset == 0 {
		f.Head = crc32.ChecksumIEEE(data[:min(window, len(data))])
	}
	f.Size, f.Tail = end, crc32.ChecksumIEEE(data[max(0, len(data)-window):])
	return f
}

// fits says whether file holds the bytes that f was taken from.
func (f fingerprint) fits(file io.ReaderAt) (bool, error) {
	if ok, err := f.headFits(file); !ok {
		return false, err
	}
	return hasSum(file, max(0, f.Size-window), f.Size, f.Tail)
}

func (f fingerprint) headFits(file io.ReaderAt) (bool, error) {
	return hasSum(file, 0, min(window, f.Size), f.Head)
}

// hasSum says whether file has the bytes from start to end, with that checksum.
func hasSum(file io.ReaderAt, start, end int64, want uint32) (bool, error) {
	got, err := checksum(file, start, end)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && got == want, err
}

func checksum(file io.ReaderAt, start, end int64) (uint32, error) {
	sum := crc32.NewIEEE()
	_, err := io.CopyN(sum, io.NewSectionReader(file, start, end-start), end-start)
	return sum.Sum32(), err
}
