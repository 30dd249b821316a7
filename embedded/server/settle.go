package server

import (
	"errors"
	"io"
	"math"
	"os"
	"slices"
)

// settle leaves a stream that has no faults as a clean stop would: with its
// last append on disk, and nothing of one that was never finished. The server
// would try to finish an atomic batch, and keep a part of it if that failed.
func (f *streamFiles) settle() error {
	if f.Torn {
		if err := os.RemoveAll(indexFile(f.folder)); err != nil {
			return err
		}
		for i, b := range slices.Backward(f.blocks[f.end.block:]) {
			size := 0
			if i == 0 {
				size = f.end.offset
			}
			if err := errors.Join(os.Truncate(f.path(b), int64(size)), syncPath(f.path(b))); err != nil {
				return err
			}
		}
	}
	if !f.unsynced || f.end.pack == 0 {
		return nil
	}
	for i := f.lastAppend.block; i <= f.end.block; i++ {
		offset := 0
		if i == f.lastAppend.block {
			offset = f.lastAppend.offset
		}
		if err := rewrite(f.path(f.blocks[i]), int64(offset)); err != nil {
			return err
		}
	}
	return nil
}

// rewrite puts a file on disk from that offset on. A sync alone would not: after
// one has failed, the kernel takes the bytes for written, and still serves them.
func rewrite(path string, offset int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, offset), io.NewSectionReader(file, offset, math.MaxInt64-offset))
	return errors.Join(err, file.Sync(), file.Close())
}
