package filesource

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// namedAfter says whether a rotation could give a copy of original that name:
// app.log.1, app.log-20300131 or app.1.log, for app.log.
func namedAfter(name, original string) bool {
	return len(name) > len(original) &&
		strings.HasPrefix(name, strings.TrimSuffix(original, filepath.Ext(original))) &&
		filepath.Dir(name) == filepath.Dir(original)
}

// moveToCopy makes file stand for the copy that was made before it was
// truncated, and says whether there is one.
func (r *run) moveToCopy(file *tracked, folders folderCache) bool {
	var newest *sighting
	for _, seen := range folders.beside(file.Path).byInode {
		known := r.sightings[seen.identity]
		if namedAfter(seen.path, file.Path) && (known == nil || !known.claimed) &&
			(newest == nil || seen.Modified > newest.Modified) && isCopy(seen, file, r.Settle.Nanoseconds()) {
			newest = seen
		}
	}
	if newest == nil {
		return false
	}
	handle, err := openSeen(newest)
	if err != nil {
		return false
	}
	if newest.Size < file.Print.Size {
		// More was read than was copied. What is not yet safe comes from the copy.
		if file.Print, err = fingerprintOf(handle, newest.Size); err != nil {
			_ = handle.Close()
			return false
		}
		file.Safe.Offset, file.stream = min(file.Safe.Offset, newest.Size), nil
	}
	newest.rotated = true
	seen := r.sight(newest)
	seen.claimed, r.dirty = true, true
	file.Identity, file.Born, file.seen, file.vouched = seen.identity, birthOf(handle), seen, seen.stamp
	r.hold(file, handle)
	return true
}

// isCopy says whether seen holds what was read of file. An older file with the
// same content does not count. A copy that was made up to slack nanoseconds
// before the last lines were written is shorter, and only its start can tell.
func isCopy(seen *sighting, file *tracked, slack int64) bool {
	fits, oldest := file.Print.fits, file.Read.Modified
	if seen.Size < file.Print.Size {
		fits, oldest = file.Print.headFits, oldest-slack
	}
	if seen.Modified < oldest {
		return false
	}
	handle, err := openSeen(seen)
	if err != nil {
		return false
	}
	defer handle.Close()
	ok, _ := fits(handle) // What cannot be read is of no use as a copy.
	return ok
}

// mayBeCopy says whether a new file should wait, since it may be the copy of a
// tracked file that is about to be truncated. Read now, it would repeat that.
func (r *run) mayBeCopy(seen *sighting) bool {
	return !r.untilIdle && slices.ContainsFunc(r.state.Files, func(file *tracked) bool {
		return file.file != nil && namedAfter(seen.path, file.Path) && mirrors(seen, file) && !r.still(seen, r.Settle)
	})
}

// mirrors says whether seen ends with the bytes that file has in that place,
// or file was truncated just now.
func mirrors(seen *sighting, file *tracked) bool {
	same := endsWithin(seen, file.file)
	intact, _ := file.Print.fits(file.file) // A file that cannot be read is reported when it is its turn.
	return same || !intact
}

// endsWithin says whether seen ends with the bytes that other has in that place.
func endsWithin(seen *sighting, other io.ReaderAt) bool {
	handle, err := os.Open(seen.path)
	if err != nil {
		return false
	}
	defer handle.Close()
	start := max(0, seen.Size-window)
	sum, err := checksum(handle, start, seen.Size)
	if err != nil {
		return false
	}
	same, _ := hasSum(other, start, seen.Size, sum)
	return same
}

// skipHole passes over the zero bytes that a log starts with if it was
// truncated under a writer that does not append, and so kept its offset.
func (r *run) skipHole(file *tracked) error {
	if file.Safe.Offset > 0 || !r.follows() || r.Codec.Lines == nil && r.Codec.JSON == nil {
		return nil
	}
	hole, buffer := int64(0), make([]byte, min(file.seen.Size, 64<<10))
	for hole < file.seen.Size {
		n, err := file.file.ReadAt(buffer, hole)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		zeros := n - len(bytes.TrimLeft(buffer[:n], "\x00"))
		if hole += int64(zeros); zeros < len(buffer) {
			break
		}
	}
	if hole == 0 {
		return nil
	}
	taken, err := fingerprintOf(file.file, hole)
	if err == nil {
		file.Safe.Offset, file.Print = hole, taken
	}
	return err
}
