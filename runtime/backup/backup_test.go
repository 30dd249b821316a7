package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/store"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, b broker.Broker) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), b)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func restore(ctx context.Context, file []byte) (*memory.Broker, error) {
	reader, err := Open(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	disk := memory.New()
	return disk, reader.Restore(ctx, disk)
}

func check(ctx context.Context, file []byte) error {
	reader, err := Open(bytes.NewReader(file))
	if err != nil {
		return err
	}
	return reader.Check(ctx)
}

func pending(t testing.TB, cursor *store.Cursor) (all []*broker.Record) {
	t.Helper()
	for records, err := range cursor.Scan(t.Context(), store.All()) {
		must(t, err)
		all = append(all, records...)
	}
	return all
}

// held counts the records that a stream takes up room for.
func held(t *testing.T, disk *memory.Broker, name string) uint64 {
	t.Helper()
	stream, err := disk.Restarted().Open(t.Context(), name, false)
	must(t, err)
	first, last := stream.Bounds()
	return last + 1 - first
}

// meanwhile is a file before each write to which something else happens.
type meanwhile struct {
	bytes.Buffer
	do func()
}

func (m *meanwhile) Write(data []byte) (int, error) {
	m.do()
	return m.Buffer.Write(data)
}

// world is a queue whose messages move to a topic with two subscriptions.
type world struct {
	*testing.T
	random  *rand.Rand
	store   *store.Store
	ids     *store.Table
	cursors []*store.Cursor
	sent    int
}

func (w *world) open(disk broker.Broker) {
	var err error
	w.store = open(w, disk)
	w.ids, err = w.store.Table(w.Context(), "queue/ids", 24*time.Hour)
	must(w, err)
	topic := w.store.Log("topic")
	w.cursors = []*store.Cursor{w.store.Log("queue").Only(), topic.Cursor("a", true), topic.Cursor("b", true)}
}

func (w *world) step() {
	cursor := w.cursors[w.random.IntN(len(w.cursors))]
	switch w.random.IntN(5) {
	case 0:
		for range 1 + w.random.IntN(5) {
			w.sent++
			record := &broker.Record{ID: strconv.Itoa(w.sent), Body: make([]byte, w.sent%7), Dedupe: w.ids.Name()}
			must(w, w.cursors[0].Log().Append(record).Wait())
		}
		w.store.Put("position", []byte(strconv.Itoa(w.sent)))
	case 1:
		time.Sleep(time.Duration(w.random.IntN(2000)) * time.Millisecond)
	default:
		chosen := slices.DeleteFunc(pending(w, cursor), func(*broker.Record) bool { return w.random.IntN(4) == 0 })
		for _, claim := range cursor.Claim(nil, chosen...) {
			if cursor == w.cursors[0] {
				must(w, w.cursors[1].Log().Append(claim.Moved()).Wait())
			} else {
				w.store.Ack(claim)
			}
		}
	}
}

// describe tells all that a restore must bring back.
func (w *world) describe() string {
	var text strings.Builder
	for _, cursor := range w.cursors {
		fmt.Fprint(&text, w.store.Backlog(cursor), " to ", cursor.Log().Last())
		for _, record := range pending(w, cursor) {
			fmt.Fprintf(&text, " %d=%s/%d", record.Seq, record.ID, len(record.Body))
		}
		text.WriteString("\n")
	}
	for n := range 400 {
		if w.ids.Has(strconv.Itoa(n), time.Now()) {
			fmt.Fprint(&text, " marked ", n)
		}
	}
	return text.String() + " at " + string(w.store.Get("position"))
}

// Each round goes on from the restore of the one before.
func TestABackupIsOneMomentWhateverHappensMeanwhile(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{T: t, random: rand.New(rand.NewPCG(seed, 0))}
			work := func() {
				for range w.random.IntN(20) {
					w.step()
				}
			}
			disk := memory.New()
			w.open(disk)
			for round := range 5 {
				work()
				want, sent, file := w.describe(), w.sent, &meanwhile{do: work}
				must(t, Write(t.Context(), file, w.store))
				restored, err := restore(t.Context(), file.Bytes())
				must(t, err)
				disk, w.sent = restored.Restarted(), sent
				if w.open(disk); w.describe() != want {
					t.Fatalf("seed %d, round %d restored\n%s\nand not\n%s", seed, round, w.describe(), want)
				}
			}
			work()
			want := w.describe()
			must(t, w.store.Close())
			if w.open(disk); w.describe() != want {
				t.Fatalf("seed %d restarted with\n%s\nand not\n%s", seed, w.describe(), want)
			}
			for w.store.Backlog(w.cursors...).Messages > 0 {
				w.step()
			}
			if time.Sleep(time.Minute); held(t, disk, "queue")+held(t, disk, "topic") > 0 {
				t.Errorf("seed %d: a restored log is not trimmed", seed)
			}
		})
	}
}

func fill(t testing.TB, log *store.Log, count int, body string) {
	t.Helper()
	records := make([]*broker.Record, count)
	for i := range records {
		records[i] = &broker.Record{Body: []byte(body)}
	}
	must(t, log.Append(records...).Wait())
}

func TestOnlyWhatIsUnreadIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memory.New()
		s := open(t, disk)
		short, long, doomed := s.Log("short").Only(), s.Log("long").Only(), s.Log("doomed").Only()
		fill(t, short.Log(), 10, "x")
		fill(t, long.Log(), 6000, "x")
		fill(t, doomed.Log(), 7000, "x")
		deleted := make(chan error, 1)
		var seen []string
		file := &meanwhile{do: func() {
			if seen == nil {
				s.Ack(long.Claim(short.Claim(nil, pending(t, short)...), pending(t, long)...)...)
				go func() { deleted <- s.Delete([]*store.Log{doomed.Log()}) }()
				if err := Write(t.Context(), io.Discard, s); !errors.Is(err, store.ErrSnapshotting) {
					t.Errorf("a second backup gave %v", err)
				}
			}
			time.Sleep(time.Minute)
			seen = append(seen, fmt.Sprint(held(t, disk, "short"), held(t, disk, "long"), held(t, disk, "doomed")))
		}}
		must(t, Write(t.Context(), file, s))
		must(t, <-deleted)
		if want := []string{"10 6000 7000", "0 6000 7000", "0 1904 7000", "0 0 7000"}; !slices.Equal(slices.Compact(seen), want) {
			t.Errorf("the streams held %q, not %q", seen, want)
		}
		restored, err := restore(t.Context(), file.Bytes())
		must(t, err)
		after := open(t, restored)
		if got := after.Backlog(after.Log("short").Only(), after.Log("long").Only(), after.Log("doomed").Only()); got.Messages != 13010 {
			t.Errorf("%+v were restored", got)
		}
	})
}

func TestABackupThatFailsHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memory.New()
		s := open(t, disk)
		queue := s.Log("queue").Only()
		fill(t, queue.Log(), 10, "x")
		gone, out := io.Pipe()
		go func() {
			s.Ack(queue.Claim(nil, pending(t, queue)...)...)
			time.Sleep(time.Minute)
			gone.Close()
		}()
		if err := Write(t.Context(), out, s); !errors.Is(err, io.ErrClosedPipe) {
			t.Fatal(err)
		}
		if time.Sleep(time.Minute); held(t, disk, "queue") > 0 || s.Snapshotting() {
			t.Error("the queue is still held")
		}
	})
}

func sample(t testing.TB) []byte {
	s := open(t, memory.New())
	queue, topic := s.Log("queue").Only(), s.Log("topic")
	fill(t, queue.Log(), 2, "waiting")
	fill(t, queue.Log(), 1, "finished")
	s.Ack(queue.Claim(nil, pending(t, queue)[2])...)
	topic.Fleeting()
	topic.Cursor("passing", false)
	fill(t, topic, 1, "unwanted")
	fill(t, s.Log("fast"+store.Volatile).Only().Log(), 1, "volatile")
	var file bytes.Buffer
	must(t, Write(t.Context(), &file, s))
	return file.Bytes()
}

func TestOnlyWhatARestartNeedsIsSaved(t *testing.T) {
	disk, err := restore(t.Context(), sample(t))
	must(t, err)
	if names, _ := disk.Streams(t.Context()); !slices.Equal(names, []string{"flowd.state", "queue", "topic"}) || held(t, disk, "topic") > 0 {
		t.Errorf("the streams are %q", names)
	}
	stream, err := disk.Open(t.Context(), "queue", false)
	must(t, err)
	if records, _ := stream.Fetch(t.Context(), 3, 1, 1); len(records) != 1 || records[0].Body != nil {
		t.Errorf("the finished record is %+v", records)
	}
	queue := open(t, disk).Log("queue").Only()
	if claims := queue.Claim(nil, pending(t, queue)...); len(claims) != 2 || !claims[0].Redelivered {
		t.Errorf("the claims are %+v; the daemon may have delivered both since", claims)
	}
	reader, err := Open(bytes.NewReader(sample(t)))
	if must(t, err); !strings.Contains(fmt.Sprint(reader.Restore(t.Context(), disk)), "not empty") {
		t.Error("a broker in use was restored into")
	}
}

func TestTheLargestRecordFits(t *testing.T) {
	s, body := open(t, memory.New()), strings.Repeat("x", broker.MaxBody)
	fill(t, s.Log("queue").Only().Log(), 1, body)
	var file bytes.Buffer
	must(t, Write(t.Context(), &file, s))
	disk, err := restore(t.Context(), file.Bytes())
	must(t, err)
	if records := pending(t, open(t, disk).Log("queue").Only()); len(records) != 1 || string(records[0].Body) != body || file.Len() > 1<<20 {
		t.Errorf("%d records came back from %d bytes", len(records), file.Len())
	}
}

// framed makes a file with true checksums from any frames.
func framed(t testing.TB, frames ...[]byte) []byte {
	var file bytes.Buffer
	w, err := newFrameWriter(&file)
	must(t, err)
	for _, frame := range append(frames, nil) {
		must(t, w.write(frame))
	}
	return file.Bytes()
}

func TestWhatIsNotWholeIsRefused(t *testing.T) {
	file := sample(t)
	must(t, check(t.Context(), file))
	for at := range file {
		if err := check(t.Context(), file[:at]); !errors.Is(err, ErrTruncated) {
			t.Errorf("the first %d bytes gave %v", at, err)
		}
		changed := slices.Clone(file)
		if changed[at] ^= 1 << (at % 8); check(t.Context(), changed) == nil {
			t.Errorf("a change to byte %d passed", at)
		}
	}
	one, _, _ := broker.AppendPack(nil, 1, []*broker.Record{{}})
	for name, bad := range map[string]struct {
		file []byte
		want error
	}{
		"text":           {[]byte("queue \"orders\" {}\n"), ErrForeign},
		"zeros":          {make([]byte, 1<<16), ErrForeign},
		"newer":          {fmt.Appendf(nil, "%s%d\n", magic, Version+1), ErrNewer},
		"CRLF":           {bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")), ErrDamaged},
		"twice":          {slices.Concat(file, file), ErrDamaged},
		"no end":         {file[:len(file)-8], ErrTruncated},
		"a path":         {framed(t, []byte(`{"streams":[{"name":"../a"}]}`)), ErrDamaged},
		"a pack too few": {framed(t, []byte(`{"streams":[{"name":"a","records":2}]}`), one), ErrDamaged},
		"a pack twice":   {framed(t, []byte(`{"streams":[{"name":"a","records":2}]}`), one, one), ErrDamaged},
		"a pack more":    {framed(t, []byte(`{"streams":[]}`), one), ErrDamaged},
	} {
		if _, err := restore(t.Context(), bad.file); !errors.Is(err, bad.want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

// The input is tried as a file, and as frames behind true checksums.
func FuzzRestore(f *testing.F) {
	const between = "\xff|\xff"
	file := sample(f)
	reader, err := newFrameReader(bytes.NewReader(file))
	must(f, err)
	var frames []string
	for data, _ := reader.read(); len(data) > 0; data, _ = reader.read() {
		frames = append(frames, string(data))
	}
	f.Add(file)
	f.Add([]byte(strings.Join(frames, between)))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, file := range [][]byte{data, framed(t, bytes.Split(data, []byte(between))...)} {
			if disk, err := restore(t.Context(), file); err == nil {
				must(t, check(t.Context(), file))
				open(t, disk.Restarted())
			}
		}
	})
}
