package filesource

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A rotation puts a number or a date after the name, or a date before its
// extension. A number there may be another program's log, as app-2.log is.
var (
	numberOrDate = regexp.MustCompile(`^[._-][0-9][0-9T._-]*$`)
	date         = regexp.MustCompile(`^[._-][0-9]{4}-?[0-9]{2}-?[0-9]{2}[0-9T._-]*$`)
)

// rotatedFrom says whether name is one that only a rotation gives to original.
func rotatedFrom(name, original string) bool {
	if suffix, ok := strings.CutPrefix(name, original); ok && numberOrDate.MatchString(suffix) {
		return true
	}
	extension := filepath.Ext(original)
	rest, starts := strings.CutPrefix(name, strings.TrimSuffix(original, extension))
	rest, ends := strings.CutSuffix(rest, extension)
	return starts && ends && date.MatchString(rest)
}

// missedBefore returns the files that had the name of a new file, and were
// written and rotated away with no round in between: flowd was down, or waited
// for its chain. unlisted keeps each folder's candidates for the round.
func (r *run) missedBefore(current *sighting, folders folderCache, unlisted map[string][]*sighting) (missed []*sighting) {
	if earlier := r.earlier[current.identity]; r.state.Newest == 0 || earlier != nil && earlier.stamp == current.stamp {
		return nil
	}
	folder := filepath.Dir(current.path)
	if _, known := unlisted[folder]; !known {
		unlisted[folder] = slices.DeleteFunc(slices.Collect(maps.Values(folders.beside(current.path).byInode)), func(seen *sighting) bool {
			return seen.Modified <= r.state.Newest || seen.Size == 0 || r.sightings[seen.identity] != nil
		})
	}
	for _, seen := range unlisted[folder] {
		if seen.former == "" && rotatedFrom(seen.path, current.path) && !beingCopied(current, seen) {
			seen.rotated, seen.former = true, current.path
			missed = append(missed, r.sight(seen))
		}
	}
	return missed
}

// beingCopied says whether seen is a copy of current, which is yet to be truncated.
func beingCopied(current, seen *sighting) bool {
	handle, err := openSeen(current)
	if err != nil {
		return false
	}
	defer handle.Close()
	return endsWithin(seen, handle)
}

// noteNewest moves state.Newest to the last change of which nothing can be missed.
func (r *run) noteNewest() {
	for _, seen := range r.sightings {
		// A time in the future would hide all changes until then.
		if (seen.claimed || seen.Size == 0) && seen.Modified > r.state.Newest && seen.Modified <= seen.Changed {
			r.state.Newest, r.dirty = seen.Modified, true
		}
	}
}
