package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
	"github.com/flowd/flowd/plugins/sdk/sdktest"
)

// allOrNothing refuses a batch that has a bad message.
type allOrNothing struct {
	stored []string
	writes int
}

func (w *allOrNothing) Write(_ context.Context, items []*api.Item[struct{}]) {
	w.writes++
	if slices.ContainsFunc(items, func(item *api.Item[struct{}]) bool { return item.Message.ID == "bad" }) {
		sdk.FailAll(items, sdk.Together(api.Reject(errors.New("refused"))))
		return
	}
	for _, item := range items {
		w.stored = append(w.stored, item.Message.ID)
	}
}

func TestWriterFailsOnlyTheCulprits(t *testing.T) {
	writer := new(allOrNothing)
	kind := sdk.WriterOf(api.Spec{Name: "w"}, func(context.Context, api.Env, *struct{}) (*allOrNothing, error) { return writer, nil })
	var messages []*api.Message
	var good []string
	for i := range 1000 {
		id := "bad"
		if i != 0 && i != 617 {
			id = strings.Repeat("x", i)
			good = append(good, id)
		}
		messages = append(messages, &api.Message{ID: id})
	}
	for i, err := range sdktest.Start(t, kind, nil).Handle(messages...) {
		if kind, _ := api.Classify(err); (kind == api.Rejected) != (messages[i].ID == "bad") || err != nil && kind != api.Rejected {
			t.Errorf("message %d: %v", i, err)
		}
	}
	if !slices.Equal(writer.stored, good) || writer.writes > 40 {
		t.Errorf("%d writes stored %d messages, or stored them out of order", writer.writes, len(writer.stored))
	}
}

func TestCoalesceKeepsEveryByte(t *testing.T) {
	near, far := net.Pipe()
	conn := sdk.Coalesce(near)
	var got, want []byte
	var reading sync.WaitGroup
	reading.Go(func() { got, _ = io.ReadAll(far) })
	for i, size := range []int{1, 0, 700_000, 5, 300_000, 2} {
		part := bytes.Repeat([]byte{byte(i)}, size)
		if n, err := conn.Write(part); n != size || err != nil {
			t.Fatal(n, err)
		}
		want = append(want, part...)
	}
	_ = conn.Close()
	if reading.Wait(); !bytes.Equal(got, want) {
		t.Errorf("got %d bytes of %d, or others", len(got), len(want))
	}
}

func TestCoalesceFreesAWriterWhosePeerNeverReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		conn := sdk.Coalesce(near)
		failed := make(chan error)
		go func() { _, err := conn.Write(make([]byte, 1<<20)); failed <- err }()
		synctest.Wait()
		_ = conn.Close()
		if err := <-failed; !errors.Is(err, net.ErrClosed) {
			t.Error(err)
		}
	})
}

func FuzzDistinct(f *testing.F) {
	f.Add("a,b,A,a~2,a,a~3")
	f.Add(strings.Repeat("x,", 40))
	f.Add("s,\u017f,K,\u212a,\xff,\xfe")
	f.Fuzz(func(t *testing.T, names string) {
		var list []api.Header
		for name := range strings.SplitSeq(names, ",") {
			list = append(list, api.Header{Name: name, Value: strconv.Itoa(len(list))})
		}
		given := slices.Clone(list)
		headers := sdk.Distinct(list)
		for i, header := range headers {
			if value, _ := headers.Get(header.Name); value != given[i].Value {
				t.Errorf("%q hides %q", given[i].Name, header.Name)
			}
			if name := sdk.Repeated(headers, header.Name); name != given[i].Name && !strings.Contains(given[i].Name, "~") {
				t.Errorf("%q came back as %q", given[i].Name, name)
			}
		}
	})
}
