package filesource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const (
	// linger is how long a file that was rotated away is still followed after
	// its last change, for a writer that has not reopened its log.
	linger = 5 * time.Minute
	// absence is how long files are remembered while their folder is gone, as
	// when a volume is not mounted.
	absence = 24 * time.Hour
)

// sighting is a file as one round found it.
type sighting struct {
	path string
	fileInfo
	// since is when it was first seen with this stamp.
	since time.Time
	// rotated says that no pattern matches it any more.
	rotated bool
	// former is the name that it had, if it was rotated before any round saw it.
	former string
	// claimed says that it is a tracked file.
	claimed bool
}

// sight enters a file into this round, and returns its one sighting.
func (r *run) sight(seen *sighting) *sighting {
	if first := r.sightings[seen.identity]; first != nil {
		return first
	}
	seen.since = r.now
	if earlier := r.earlier[seen.identity]; earlier != nil && earlier.stamp == seen.stamp && earlier.rotated == seen.rotated {
		seen.since = earlier.since
	}
	r.sightings[seen.identity] = seen
	return seen
}

// still says whether a file has not changed for that long, or asks for a round
// when it will not have.
func (r *run) still(seen *sighting, period time.Duration) bool {
	if at := seen.since.Add(period); !r.untilIdle && r.now.Before(at) {
		r.wakeAt(at)
		return false
	}
	return true
}

// ready says whether a file may be read now.
func (r *run) ready(seen *sighting) bool { return r.follows() || r.still(seen, r.Settle) }

// survey finds the tracked files, checks that they are what they were, and
// takes on the new ones. Their ids are saved before any message has them.
func (r *run) survey(ctx context.Context, listing listing) error {
	r.earlier, r.sightings = r.sightings, make(map[identity]*sighting, len(listing.files))
	listed := slices.DeleteFunc(listing.files, func(seen *sighting) bool { return r.sight(seen) != seen })
	folders := folderCache{}
	for _, file := range r.state.Files {
		r.locate(file, folders)
	}
	for _, file := range r.state.Files {
		if err := r.vouch(ctx, file, folders); err != nil {
			return err
		}
	}
	r.sweep()

	for _, seen := range r.newcomers(listed, folders) {
		handle, err := r.openNew(seen)
		if err != nil {
			if err := r.trouble(ctx, seen.path, err); err != nil {
				return err
			}
			continue
		}
		file := r.state.adopt(seen, birthOf(handle))
		r.hold(file, handle)
		r.rest(file)
		file.vouched, r.dirty = seen.stamp, true
	}
	if r.follows() {
		r.noteNewest()
	}
	return r.save(ctx)
}

// newcomers returns the files to take on, the oldest first.
func (r *run) newcomers(listed []*sighting, folders folderCache) (found []*sighting) {
	unlisted := map[string][]*sighting{}
	for _, seen := range listed {
		if seen.claimed || !r.ready(seen) {
			continue
		}
		if r.follows() {
			if found = append(found, r.missedBefore(seen, folders, unlisted)...); seen.Size == 0 || r.mayBeCopy(seen) {
				continue
			}
		}
		found = append(found, seen)
	}
	// Of two that are equally old, one that was rotated away comes first.
	slices.SortFunc(found, func(a, b *sighting) int {
		return cmp.Or(cmp.Compare(a.Modified, b.Modified), cmp.Compare(len(b.former), len(a.former)), cmp.Compare(a.path, b.path))
	})
	return found
}

var compressed = regexp.MustCompile(`(?i)\.(gz|bz2|xz|zst|lz4|zip)$`)

// openNew opens a file that is to be taken on, unless its codec could make no sense of it.
func (r *run) openNew(seen *sighting) (*os.File, error) {
	if r.Codec.Whole == nil && compressed.MatchString(seen.path) {
		return nil, fmt.Errorf(`%s is compressed; leave it out of paths, or read it with codec "whole" and the decode handler`, seen.path)
	}
	return openSeen(seen)
}

// folderCache lists each folder at most once in a round.
type folderCache map[string]folderFiles

type folderFiles struct {
	byInode map[uint64]*sighting
	err     error
}

func (c folderCache) beside(path string) folderFiles {
	folder := filepath.Dir(path)
	if _, ok := c[folder]; !ok {
		files, err := neighbours(folder)
		c[folder] = folderFiles{byInode: make(map[uint64]*sighting, len(files)), err: err}
		for _, file := range files {
			c[folder].byInode[file.Inode] = file
		}
	}
	return c[folder]
}

// locate sets file.seen, or forgets a file that is gone.
func (r *run) locate(file *tracked, folders folderCache) {
	file.seen = nil
	seen := r.sightings[file.Identity]
	if seen == nil {
		if seen = r.trace(file, folders); seen == nil {
			return
		}
		seen.rotated = true
		seen = r.sight(seen) // It is listed after all if its device has a new number.
	}
	if seen.claimed {
		r.forget(file)
		return
	}
	seen.claimed = true
	file.Identity, file.Missing, file.missed = seen.identity, time.Time{}, false
	switch {
	case !seen.rotated:
		r.dirty = r.dirty || file.Path != seen.path
		file.Path, file.seen = seen.path, seen
	case matches(r.Paths, file.Path):
		file.seen = seen
	default:
		r.release(file) // The flow no longer names it, but may again.
	}
}

// trace looks for a file that no pattern matches: through its handle, by its
// inode in the folder where it was, or in an archive there.
func (r *run) trace(file *tracked, folders folderCache) *sighting {
	if file.file != nil {
		if info, err := statFile(file.file); err == nil {
			return &sighting{path: file.Path, fileInfo: info}
		}
	}
	beside := folders.beside(file.Path)
	if seen := beside.byInode[file.Identity.Inode]; seen != nil {
		return seen
	}
	if seen := r.moveToArchive(file, folders); seen != nil {
		return seen
	}
	switch {
	case beside.err == nil && !file.missed:
		file.missed = true
		r.wakeAt(r.now)
	case beside.err == nil || !file.Missing.IsZero() && r.now.Sub(file.Missing) > absence:
		if file.Safe.Offset < max(file.Print.Size, file.Read.Size) {
			r.log.Warn("a file is gone before it was read to its end", "file", file.Path, "offset", file.Safe.Offset)
		}
		r.forget(file)
	case file.Missing.IsZero():
		file.Missing, r.dirty = r.now, true
	}
	return nil
}

// vouch checks that a file that has changed is still the one that was read. If
// it is not, reading goes on in its copy if there is one, and what is now in
// its place is a new file.
func (r *run) vouch(ctx context.Context, file *tracked, folders folderCache) error {
	seen := file.seen
	if seen == nil || seen.stamp == file.vouched || seen.stamp == file.Read && file.Safe.Offset == seen.Size {
		return nil
	}
	if !r.ready(seen) {
		file.seen = nil
		return nil
	}
	same, reborn := false, false
	err := r.open(file)
	if err == nil {
		born := birthOf(file.file)
		if reborn = born != 0 && file.Born != 0 && born != file.Born; !reborn {
			same, err = r.continues(file)
		}
	}
	switch {
	case err != nil:
		r.release(file)
		file.seen = nil
		return r.trouble(ctx, file.Path, err)
	case same:
		file.vouched = seen.stamp
		r.rest(file)
		return nil
	}
	r.release(file)
	seen.claimed = false
	if !reborn && r.follows() && r.moveToCopy(file, folders) {
		return nil
	}
	if rest := r.moveToArchive(file, folders); rest != nil {
		rest.claimed, r.dirty = true, true
		file.Identity, file.seen, file.vouched = rest.identity, r.sight(rest), rest.stamp
		return nil
	}
	if r.forget(file); !r.follows() {
		return nil
	}
	return r.conclude(ctx, file)
}

// continues says whether the file holds what was read of it, and perhaps more.
// One that was complete, and has been written again, is new unless it was only
// added to.
func (r *run) continues(file *tracked) (bool, error) {
	if !file.Finished {
		return file.Print.fits(file.file)
	}
	rewritten := file.seen.Size == file.Read.Size && file.seen.Modified != file.Read.Modified
	if rewritten || r.Codec.Whole != nil && file.seen.Size != file.Read.Size {
		return false, nil
	}
	return hasSum(file.file, 0, file.Safe.Offset, file.Sum)
}

func (r *run) forget(file *tracked) {
	r.release(file)
	file.seen, file.forgotten, r.dirty = nil, true, true
}

// sweep drops the files that were forgotten.
func (r *run) sweep() {
	r.state.Files = slices.DeleteFunc(r.state.Files, func(file *tracked) bool { return file.forgotten })
}

// trouble deals with an error of one file. A file that changed under a round
// only calls for another.
func (r *run) trouble(ctx context.Context, path string, err error) error {
	if errors.Is(err, errChanged) || errors.Is(err, fs.ErrNotExist) {
		r.wakeAt(r.now)
		return nil
	}
	return r.complain(ctx, path, err)
}
