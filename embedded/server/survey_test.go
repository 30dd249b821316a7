package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// written returns a folder whose stream "s" has had appends of so many records,
// each atomic and a pack a record, and the sizes of its block after each.
func written(t testing.TB, size int, appends ...int) (dir string, ends []int64) {
	dir = t.TempDir()
	s, err := start(dir)
	must(t, err)
	stream, err := s.Open(t.Context(), "s", false)
	must(t, err)
	for _, count := range appends {
		_, err := stream.Append(t.Context(), slices.Repeat([]*broker.Record{{Body: bytes.Repeat([]byte("x"), size)}}, count), true)
		must(t, err)
		info, err := os.Stat(blockOf(dir, "1.blk"))
		must(t, err)
		ends = append(ends, info.Size())
	}
	must(t, s.Close())
	return dir, ends
}

func blockOf(dir, name string) string { return filepath.Join(streamFolder(dir, "s"), "msgs", name) }

func remains(t testing.TB, dir string) (found broker.Remains) {
	_, err := server.Repair(server.Options{Dir: dir}, func(r broker.Remains) (*server.Mending, error) {
		found = r
		return nil, nil
	})
	must(t, err)
	return found
}

func expectLast(t *testing.T, dir string, want uint64) {
	t.Helper()
	s, err := start(dir)
	must(t, err)
	defer s.Close()
	stream, err := s.Open(t.Context(), "s", false)
	must(t, err)
	if last, err := stream.Append(t.Context(), []*broker.Record{{}}, false); err != nil || last != want+1 {
		t.Errorf("the next record is %d, not %d: %v", last, want+1, err)
	}
}

// The server would keep the first packs of the batch, as it does when the disk
// is too full to finish one.
func TestAnAppendThatWasCutOffIsDroppedWhole(t *testing.T) {
	for name, cut := range map[string]int64{"in its first pack": 100, "in its second": broker.PackSize * 3 / 2, "in its third": broker.PackSize * 5 / 2} {
		t.Run(name, func(t *testing.T) {
			dir, ends := written(t, broker.PackSize, 1, 2, 3)
			must(t, os.Truncate(blockOf(dir, "1.blk"), ends[1]+cut))
			refused(t, dir, "the store is damaged") // The index knows that it was finished.
			must(t, os.Remove(blockOf(dir, "index.db")))
			expectLast(t, dir, 3)
		})
	}
}

func TestABatchWithAHoleIsDroppedOnlyIfItWasNeverSynced(t *testing.T) {
	dir, ends := written(t, broker.PackSize, 1, 3)
	data, err := os.ReadFile(blockOf(dir, "1.blk"))
	must(t, err)
	clear(data[ends[0]+broker.PackSize*3/2:][:4096])
	must(t, os.WriteFile(blockOf(dir, "1.blk"), data, 0o600))
	refused(t, dir, "1.blk is damaged from byte")
	must(t, os.MkdirAll(filepath.Join(streamFolder(dir, "s"), "batches", "copy"), 0o700))
	expectLast(t, dir, 1)
}

func TestEveryBadByteCostsOnlyItsPack(t *testing.T) {
	dir, ends := written(t, 3, 1, 1, 1)
	whole, err := os.ReadFile(blockOf(dir, "1.blk"))
	must(t, err)
	for at := range whole {
		data := slices.Clone(whole)
		data[at] ^= 1 << (at % 8)
		must(t, os.WriteFile(blockOf(dir, "1.blk"), data, 0o600))
		found, want := remains(t, dir).Streams[0], []uint64{1, 2, 3}
		hit := slices.IndexFunc(ends, func(end int64) bool { return int64(at) < end })
		var got []uint64
		for record, err := range found.Records(1) {
			must(t, err)
			got = append(got, record.Seq)
		}
		if len(found.Faults) == 0 || !slices.Equal(got, slices.Delete(want, hit, hit+1)) {
			t.Fatalf("with byte %d changed it has %v, and the faults %q", at, got, found.Faults)
		}
	}
}

func FuzzBlock(f *testing.F) {
	dir, _ := written(f, 3, 1, 2)
	whole, err := os.ReadFile(blockOf(dir, "1.blk"))
	must(f, err)
	index, err := os.ReadFile(blockOf(dir, "index.db"))
	must(f, err)
	f.Add(whole, index)
	f.Add(slices.Concat(whole[:40], whole, whole), index[:9])
	f.Fuzz(func(t *testing.T, block, index []byte) {
		must(t, errors.Join(os.WriteFile(blockOf(dir, "1.blk"), block, 0o600), os.WriteFile(blockOf(dir, "index.db"), index, 0o600)))
		found := remains(t, dir).Streams[0]
		for record, err := range found.Records(1) {
			if must(t, err); string(record.Body) != "xxx" || record.Seq > found.Last {
				t.Fatalf("it has %+v, and ends at %d", record, found.Last)
			}
		}
	})
}

func TestARepairIsWholeOrNothing(t *testing.T) {
	dir, _ := written(t, 3, 1, 1, 1)
	repair := func(finish func() error) error {
		_, err := server.Repair(server.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)}, func(broker.Remains) (*server.Mending, error) {
			return &server.Mending{Streams: []string{"s"}, Fill: func(b broker.Broker) error {
				stream, err := b.Open(t.Context(), "s", false)
				must(t, err)
				_, err = stream.Append(t.Context(), []*broker.Record{{}}, false)
				return errors.Join(err, finish())
			}}, nil
		})
		return err
	}
	crashed, broken := t.TempDir(), errors.New("broken")
	if err := repair(func() error { return errors.Join(os.CopyFS(crashed, os.DirFS(dir)), broken) }); !errors.Is(err, broken) {
		t.Fatal(err)
	}
	expectLast(t, dir, 3)

	// Once its plan is written, the next start finishes it, from any step.
	for step := range 3 {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(crashed)))
		want, old := uint64(1), filepath.Join(dir, "damaged-1", "s")
		if step == 0 {
			want = 3
		} else {
			must(t, os.WriteFile(filepath.Join(dir, "repairing", "plan"), fmt.Append(nil, `{"aside":"damaged-1","streams":["s"]}`), 0o600))
		}
		if step == 2 {
			must(t, errors.Join(os.Mkdir(filepath.Dir(old), 0o700), os.Rename(streamFolder(dir, "s"), old)))
		}
		expectLast(t, dir, want)
		if _, err := os.Stat(filepath.Join(old, "meta.inf")); (err == nil) != (step > 0) {
			t.Errorf("at step %d the old files: %v", step, err)
		}
	}
}

// The checkpoints' own stream is trimmed too, which must not look like damage,
// and nothing but its files says where it should start.
func TestOldCheckpointsMayBeGoneButNotThoseInUse(t *testing.T) {
	dir := t.TempDir()
	assess := func(dir string) *store.Damage {
		damage, err := store.Assess(remains(t, dir), func(*store.Store) {})
		must(t, err)
		return damage
	}
	s, err := start(dir)
	must(t, err)
	values, err := store.Open(t.Context(), s)
	must(t, err)
	values.Put("old", []byte("set once"))
	blocks := func() []string {
		names, _ := filepath.Glob(filepath.Join(streamFolder(dir, "flowd:state"), "msgs", "*.blk"))
		return names
	}
	put := func(key string, size int) {
		values.Put(key, make([]byte, size))
		must(t, values.Sync())
	}
	// A value that comes and goes has them trimmed, and then ones that stay fill a block.
	for range 2 {
		put("passing", 1<<20)
		put("passing", 0)
	}
	crashed := t.TempDir()
	must(t, os.CopyFS(crashed, os.DirFS(dir)))
	if state, damage := remains(t, crashed).Streams[0], assess(crashed); state.Spans[0][0] == 1 || damage != nil {
		t.Fatalf("a crash would leave %+v and %+v", state, damage)
	}
	for i := 0; len(blocks()) < 2; i++ {
		put(fmt.Sprint("staying", i), 1<<20)
	}
	must(t, errors.Join(values.Close(), s.Close()))
	if damage := assess(dir); damage != nil {
		t.Fatalf("%+v", damage)
	}
	must(t, os.Remove(blocks()[0]))
	if damage := assess(dir); damage == nil || !damage.Forgetful {
		t.Fatalf("%+v", damage)
	}
}

func TestAFolderThatHasGoneIsNotMadeAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	if _, err := server.Start(server.Options{Dir: dir, Reopening: true}); fmt.Sprint(err) != "the data folder "+dir+" has gone" {
		t.Fatal(err)
	}
	expectEntries(t, filepath.Dir(dir))
}

func TestAStrayAmongTheStreamsIsNamed(t *testing.T) {
	dir, _ := written(t, 3, 1)
	stray := streamFolder(dir, "s") + ".bak"
	must(t, os.CopyFS(stray, os.DirFS(streamFolder(dir, "s"))))
	refused(t, dir, stray+" is not flowd's: move it out")
	must(t, os.RemoveAll(stray))
	expectLast(t, dir, 1)
}
