package server

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/flowd/flowd/embedded/jetstream"
	"github.com/flowd/flowd/runtime/broker"
)

// survey is what a data folder holds. It is made before the server starts, and
// changes nothing: the server cuts a block off at its first bad byte without a
// word, and passes over a block or a stream that is missing.
type survey struct {
	broker.Remains
	streams []*streamFiles
}

func surveyFolder(dir string) (*survey, error) {
	s := new(survey)
	var fault string
	var err error
	if s.Used, fault, err = checkFormat(dir); err != nil {
		return nil, err
	} else if fault != "" {
		s.Faults = []string{fault}
	}
	folders, err := os.ReadDir(streamsFolder(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	buffer := new(bytes.Buffer)
	for _, folder := range folders {
		name := folder.Name()
		if strings.HasPrefix(name, ".") || exists(filepath.Join(dir, unfinishedFolder, name)) {
			continue
		}
		files := &streamFiles{folder: filepath.Join(streamsFolder(dir), name)}
		// A repair, which goes by the names of logs, could not set it aside.
		if jetstream.StreamName(jetstream.LogName(name)) != name {
			return nil, fmt.Errorf("%s is not flowd's: move it out of the data folder", files.folder)
		}
		if err := files.read(buffer); err != nil {
			return nil, err
		}
		s.streams, s.Streams = append(s.streams, files), append(s.Streams, files.Remnant)
	}
	return s, nil
}

// fault returns the first.
func (s *survey) fault() error {
	faults := s.Faults
	for _, stream := range s.Streams {
		faults = slices.Concat(faults, stream.Faults)
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s", broker.ErrDamaged, faults[0])
}

// streamFiles is the survey of one stream.
type streamFiles struct {
	broker.Remnant
	folder string
	blocks []block
	// lastAppend is where the last whole append starts, and end where it ends.
	lastAppend, end mark
	// unsynced says that the last append may be only in the kernel's memory.
	unsynced bool
}

type block struct {
	number int
	// after is the mark after it.
	after mark
}

// mark is a place between two packs.
type mark struct {
	// block is an index of blocks.
	block, offset int
	// pack and record are the last before it, and flaws counts those before it.
	pack, record uint64
	flaws        int
}

func (f *streamFiles) path(b block) string {
	return filepath.Join(f.folder, "msgs", strconv.Itoa(b.number)+".blk")
}

func (f *streamFiles) blame(path, format string, args ...any) string {
	name, _ := filepath.Rel(filepath.Dir(f.folder), path) // It is below.
	return name + " " + fmt.Sprintf(format, args...)
}

// tolerate makes a fault of an error that is the file's own, and returns others.
func (f *streamFiles) tolerate(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if !ok || !slices.Contains([]error{syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.EIO}, failed.Err) {
		return err
	}
	fault := f.blame(failed.Path, "cannot be read: %v", failed.Err)
	if errors.Is(err, fs.ErrNotExist) {
		fault = f.blame(failed.Path, "is missing")
	}
	if !slices.Contains(f.Faults, fault) {
		f.Faults = append(f.Faults, fault)
	}
	return nil
}

// load yields the entries of as much of a block as can be read.
func (f *streamFiles) load(b block, buffer *bytes.Buffer) (iter.Seq[entry], error) {
	buffer.Reset()
	file, err := os.Open(f.path(b))
	if err == nil {
		defer file.Close()
		_, err = buffer.ReadFrom(file)
	}
	return entries(filepath.Base(f.folder), b.number, buffer.Bytes()), f.tolerate(err)
}

func (f *streamFiles) list() error {
	sound, err := metaIsSound(f.folder)
	if err == nil && !sound {
		f.Faults = append(f.Faults, f.blame(filepath.Join(f.folder, "meta.inf"), "does not fit its checksum"))
	} else if err := f.tolerate(err); err != nil {
		return err
	}
	files, err := os.ReadDir(filepath.Join(f.folder, "msgs"))
	for _, file := range files {
		if number, _ := strconv.Atoi(strings.TrimSuffix(file.Name(), ".blk")); file.Name() == strconv.Itoa(number)+".blk" {
			f.blocks = append(f.blocks, block{number: number})
		}
	}
	slices.SortFunc(f.blocks, func(a, b block) int { return cmp.Compare(a.number, b.number) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It is as if it were empty.
	}
	return f.tolerate(err)
}

// scan is what a pass over a stream's blocks finds.
type scan struct {
	first, trimmed uint64
	// flaws say where bytes are damaged.
	flaws []string
	// batch is the first pack of the atomic batch that the last pack is in, if
	// any. gap says that it lacks some of its packs.
	batch        uint64
	commits, gap bool
}

func (f *streamFiles) scan(buffer *bytes.Buffer) (s scan, err error) {
	for i, b := range f.blocks {
		all, err := f.load(b, buffer)
		if err != nil {
			return s, err
		}
		for e := range all {
			if e.damaged || e.number != 0 && e.number <= f.end.pack {
				s.flaws = append(s.flaws, f.blame(f.path(b), "is damaged from byte %d to %d", e.start, e.end))
				continue
			}
			if s.trimmed = max(s.trimmed, e.tombstone); e.number == 0 {
				continue
			}
			if e.batch == 0 || e.batch != s.batch {
				f.lastAppend, s.batch, s.gap = f.end, e.batch, e.number != e.batch && s.first != 0
			} else if e.number != f.end.pack+1 {
				s.gap = true
			}
			s.first, s.commits = cmp.Or(s.first, e.number), e.commits
			if n := len(f.Spans); n > 0 && f.Spans[n-1][1]+1 == e.pack.First {
				f.Spans[n-1][1] = e.pack.Next - 1
			} else if e.pack.Next > e.pack.First {
				f.Spans = append(f.Spans, [2]uint64{e.pack.First, e.pack.Next - 1})
			}
			f.end = mark{block: i, offset: e.end, pack: e.number, record: e.pack.Next - 1, flaws: len(s.flaws)}
		}
		f.blocks[i].after = f.end
	}
	return s, nil
}

func (f *streamFiles) read(buffer *bytes.Buffer) error {
	f.Name, f.Records = jetstream.LogName(filepath.Base(f.folder)), f.records
	if err := f.list(); err != nil {
		return err
	}
	s, err := f.scan(buffer)
	if err != nil {
		return err
	}
	kept, written := indexed(f.folder)
	f.unsynced = written != f.end.pack
	// The server keeps a copy of an atomic batch until it is synced. Until then
	// any part of it may be on disk, and in the index.
	copies, err := os.ReadDir(filepath.Join(f.folder, "batches"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err = f.tolerate(err); err != nil {
		return err
	}
	if len(copies) > 0 {
		written, f.unsynced = 0, true
	}
	// The last pack is never trimmed. A tombstone for it is the server's note
	// that it was there.
	if s.trimmed >= f.end.pack {
		written, s.trimmed = max(written, s.trimmed), 0
	}
	if kept = max(kept, s.trimmed+1); written > f.end.pack {
		f.Short = true
		f.Faults = append(slices.Concat(f.Faults, s.flaws), f.blame(f.folder, "lacks its newest messages"))
	} else {
		if s.batch != 0 && (!s.commits || s.gap && len(copies) > 0) {
			f.end, f.Torn = f.lastAppend, true
		}
		f.Faults, f.Torn = append(f.Faults, s.flaws[:f.end.flaws]...), f.Torn || len(s.flaws) > f.end.flaws
	}
	f.Last, f.Headless = f.end.record, s.first > kept
	from := uint64(1)
	if s.first < kept && kept <= f.end.pack {
		from, err = f.firstRecord(kept, buffer)
	}
	for i, span := range f.Spans {
		f.Spans[i] = [2]uint64{max(span[0], from), min(span[1], f.Last)}
	}
	f.Spans = slices.DeleteFunc(f.Spans, func(span [2]uint64) bool { return span[0] > span[1] })
	return err
}

// firstRecord returns that of a pack, or of the next one that can be read.
func (f *streamFiles) firstRecord(pack uint64, buffer *bytes.Buffer) (uint64, error) {
	all, err := f.load(f.blocks[slices.IndexFunc(f.blocks, func(b block) bool { return b.after.pack >= pack })], buffer)
	for e := range all {
		if e.number >= pack {
			return e.pack.First, err
		}
	}
	return 1, err
}

func (f *streamFiles) records(from uint64) iter.Seq2[*broker.Record, error] {
	return func(yield func(*broker.Record, error) bool) {
		buffer, next := new(bytes.Buffer), max(from, 1)
		for _, b := range f.blocks {
			if b.after.record < next {
				continue
			}
			all, err := f.load(b, buffer)
			if err != nil {
				yield(nil, err)
				return
			}
			for e := range all {
				if e.damaged || e.number == 0 || e.number > f.end.pack || e.pack.Next <= next {
					continue
				}
				for record, err := range e.pack.Records(next) {
					if !yield(record, err) || err != nil {
						return
					}
				}
				next = e.pack.Next
			}
		}
	}
}
