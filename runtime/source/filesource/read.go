package filesource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/flowd/flowd/runtime/codec/intake"
)

// maxOpenFiles is how many followed files stay open between rounds. An open
// file is read to its end even if it is deleted or moved to another folder.
const maxOpenFiles = 512

var errChanged = errors.New("the file was replaced or truncated")

// fileError is a fault of one file, which need not stop the others.
type fileError struct{ error }

// openSeen opens the file that was seen, and no other that has taken its name.
func openSeen(seen *sighting) (*os.File, error) {
	handle, err := os.OpenFile(seen.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := statFile(handle)
	if err == nil && info.identity != seen.identity {
		err = errChanged
	}
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return handle, nil
}

func (r *run) open(file *tracked) error {
	if file.file != nil {
		return nil
	}
	handle, err := openSeen(file.seen)
	if err == nil {
		r.hold(file, handle)
	}
	return err
}

func (r *run) hold(file *tracked, handle *os.File) {
	file.file = handle
	r.openFiles++
}

func (r *run) release(file *tracked) {
	if file.file != nil {
		_ = file.file.Close() // It was only read.
		file.file = nil
		r.openFiles--
	}
}

func (r *run) releaseAll() {
	for _, file := range r.state.Files {
		r.release(file)
	}
}

// rest closes a file unless it is worth keeping open.
func (r *run) rest(file *tracked) {
	if !r.follows() || r.openFiles > maxOpenFiles {
		r.release(file)
	}
}

// readAll reads each file as far as this round saw it, and saves the state.
func (r *run) readAll(ctx context.Context) error {
	for _, file := range r.state.Files {
		if file.seen == nil {
			continue
		}
		err := r.read(ctx, file)
		r.rest(file)
		if fault, ok := errors.AsType[fileError](err); ok {
			file.vouched = stamp{}
			if errors.Is(fault.error, errChanged) {
				r.wakeAt(r.now)
				break // The rest of it comes before any newer file.
			}
			r.release(file)
			err = r.trouble(ctx, file.Path, fault.error)
		}
		if err != nil {
			return err
		}
	}
	r.sweep()
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.moveFinished(ctx)
}

func (r *run) read(ctx context.Context, file *tracked) error {
	seen := file.seen
	if file.Safe.Offset < seen.Size || seen.stamp != file.Read {
		if err := r.catchUp(ctx, file); err != nil {
			return err
		}
	} else if r.follows() && r.openFiles < maxOpenFiles {
		_ = r.open(file) // Nothing is to be read yet, so this is only a precaution.
	}
	if !r.follows() {
		return r.finish(ctx, file)
	}
	if !r.untilIdle && (!seen.rotated || !r.still(seen, r.Settle)) {
		return nil
	}
	if err := r.conclude(ctx, file); err != nil {
		return err
	}
	if seen.rotated && (seen.deleted || r.still(seen, linger)) {
		// A listing that failed does not make a file a rotated one.
		if named, err := statPath(file.Path); err != nil || named.identity != file.Identity {
			r.forget(file)
		}
	}
	return nil
}

// catchUp delivers the frames that end within the size that was seen.
func (r *run) catchUp(ctx context.Context, file *tracked) error {
	seen := file.seen
	if file.stream == nil {
		if err := r.open(file); err != nil {
			return fileError{err}
		}
		if err := r.skipHole(file); err != nil {
			return fileError{err}
		}
		decoder, err := r.codec.ResumeDecoder(file.file, file.Safe)
		if err != nil {
			return fileError{err}
		}
		file.stream, file.fed = &intake.Stream{Decoder: decoder, ID: file.ID}, file.Safe.Offset
	}
	file.stream.Name = file.Path
	for file.fed < seen.Size {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.feed(file); err != nil {
			return fileError{err}
		}
		if err := r.deliver(ctx, file); err != nil {
			return err
		}
	}
	if file.Read != seen.stamp {
		file.Read, r.dirty = seen.stamp, true
	}
	return nil
}

// feed gives the decoder the file's next bytes. It checks the fingerprint
// after reading them, so they cannot be from what replaced the content.
func (r *run) feed(file *tracked) error {
	if err := r.open(file); err != nil {
		return err
	}
	overlap := min(window, file.fed)
	offset := file.fed - overlap
	data := make([]byte, overlap+min(intake.BatchBytes, file.seen.Size-file.fed))
	if _, err := file.file.ReadAt(data, offset); errors.Is(err, io.EOF) {
		if info, err := statFile(file.file); err == nil && info.stamp == file.seen.stamp {
			return fmt.Errorf("%s holds less than its size says, so it is no ordinary file", file.Path)
		}
		return errChanged
	} else if err != nil {
		return err
	}
	if ok, err := file.Print.fits(file.file); err != nil {
		return err
	} else if !ok {
		return errChanged
	}
	file.Print, file.Finished = file.Print.extend(data, offset), false
	file.stream.Decoder.Feed(data[overlap:])
	file.fed = offset + int64(len(data))
	return nil
}

// deliver hands over the decoder's frames, and notes after each batch how far
// they are safe. It saves that once as much has been read as a save writes, so
// that a folder of many small files takes linear time.
func (r *run) deliver(ctx context.Context, file *tracked) error {
	for more := true; more; {
		var err error
		more, err = file.stream.DeliverBatch(ctx, r.inlet)
		if safe := file.stream.Safe(); safe != file.Safe {
			r.unsaved += int(safe.Offset - file.Safe.Offset)
			file.Safe, r.dirty = safe, true
		}
		if err == nil && r.unsaved >= r.savedSize {
			err = r.save(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// conclude delivers a last frame that nothing ends.
func (r *run) conclude(ctx context.Context, file *tracked) error {
	if file.stream == nil {
		return nil
	}
	file.stream.Decoder.End()
	err := r.deliver(ctx, file)
	file.stream = nil
	return err
}

// finish concludes a file that is not followed, unless it has changed since it
// settled.
func (r *run) finish(ctx context.Context, file *tracked) error {
	if !file.Finished {
		if err := r.open(file); err != nil {
			return fileError{err}
		}
		sum, sumErr := checksum(file.file, 0, file.seen.Size)
		if info, err := statFile(file.file); err == nil && info.stamp != file.seen.stamp && !r.untilIdle {
			file.stream = nil
			return fileError{errChanged}
		} else if err = errors.Join(err, sumErr); err != nil {
			return fileError{err}
		}
		if err := r.conclude(ctx, file); err != nil {
			return err
		}
		file.Finished, file.Sum, r.dirty = true, sum, true
	}
	if file.stream = nil; file.seen.rotated && file.seen.path != file.Path {
		r.forget(file)
	}
	return nil
}
