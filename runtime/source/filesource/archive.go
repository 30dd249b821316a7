package filesource

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"
	"time"
)

// moveToArchive makes a file that is gone stand for its text in a gzip file that a
// rotation made of it. It returns that text's sighting, or nil if there is none.
func (r *run) moveToArchive(file *tracked, folders folderCache) *sighting {
	if !r.follows() || file.Print.Size == 0 {
		return nil
	}
	for _, archive := range folders.beside(file.Path).byInode {
		// Some programs give an archive the file's time only to the second.
		name, packed := strings.CutSuffix(archive.path, ".gz")
		if !packed || !rotatedFrom(name, file.Path) || archive.Modified < file.Read.Modified-time.Second.Nanoseconds() {
			continue
		}
		text, info, err := unpack(archive, file.Print)
		if err == nil {
			r.hold(file, text)
			file.Born = birthOf(text)
			return &sighting{path: file.Path, fileInfo: info, rotated: true}
		} else if !errors.Is(err, errChanged) {
			r.log.Warn("cannot look for the rest of a file in an archive", "file", file.Path, "archive", archive.path, "error", err)
		}
	}
	return nil
}

// unpack returns the archive's text in a file with no name, or errChanged if it
// is not that of the fingerprint.
func unpack(archive *sighting, of fingerprint) (text *os.File, info fileInfo, err error) {
	packed, err := openSeen(archive)
	if err != nil {
		return nil, info, err
	}
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	if err != nil {
		return nil, info, err
	}
	if text, err = os.CreateTemp("", "flowd-unpacked-"); err != nil {
		return nil, info, err
	}
	// The start alone rules out most archives.
	copyChecked := func(from io.Reader, fits func(io.ReaderAt) (bool, error)) error {
		if _, err := io.Copy(text, from); err != nil {
			return err
		}
		if ok, _ := fits(text); !ok {
			return errChanged
		}
		return nil
	}
	if err = os.Remove(text.Name()); err == nil {
		err = copyChecked(io.LimitReader(reader, window), of.headFits)
	}
	if err == nil {
		err = copyChecked(reader, of.fits)
	}
	if err == nil {
		info, err = statFile(text)
	}
	if err != nil {
		_ = text.Close()
	}
	return text, info, err
}
