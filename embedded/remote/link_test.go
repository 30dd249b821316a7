package remote

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// wire joins two switchboards, and does with each message as carry says.
func wire(t *testing.T, carry func(deliver func())) (a, b *switchboard) {
	boards := map[byte]*switchboard{}
	for _, name := range []string{"a", "b"} {
		s := &switchboard{self: name, accepted: make(chan io.ReadWriteCloser, 1), links: map[string]*link{}}
		s.publish = func(subject, reply string, data []byte) error {
			carry(func() { boards[subject[0]].receive(subject, reply, data) })
			return nil
		}
		boards[name[0]] = s
		t.Cleanup(s.close)
	}
	return boards['a'], boards['b']
}

func TestALinkSurvivesLossRepeatsAndDisorder(t *testing.T) {
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 1))
			defer time.Sleep(time.Second)
			a, b := wire(t, func(deliver func()) {
				mu.Lock()
				defer mu.Unlock()
				for range []int{0, 1, 1, 1, 1, 1, 1, 2}[random.IntN(8)] {
					time.AfterFunc(time.Duration(random.IntN(3))*time.Millisecond, deliver)
				}
			})
			sent := make([]byte, window+window/2)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(sent)
			go func() {
				echo := <-b.Links()
				_, _ = io.Copy(echo, echo)
			}()
			link := a.Dial("b")
			go func() { _, _ = io.Copy(link, io.LimitReader(bytes.NewReader(sent), int64(len(sent)))) }()
			time.Sleep(time.Minute) // A reader that is slow is not silent.
			got := make([]byte, len(sent))
			if _, err := io.ReadFull(link, got); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("seed %d: other bytes came back: %v", seed, err)
			}
			link.Close()
		})
	}
}

func TestALinkDeliversItsLastWordsAndNoticesSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cutAt := time.Now().Add(time.Minute)
		a, b := wire(t, func(deliver func()) {
			if time.Now().Before(cutAt) {
				time.AfterFunc(time.Millisecond, deliver)
			}
		})
		link := a.Dial("b")
		far := <-b.Links()
		_, _ = far.Write([]byte("goodbye"))
		far.Close()
		if got, err := io.ReadAll(link); string(got) != "goodbye" || err != nil {
			t.Errorf("it reads %q, %v", got, err)
		}
		_, err := a.Dial("b").Read(make([]byte, 1))
		if waited := time.Since(cutAt); !errors.Is(err, errSilent) || waited < 3*time.Second || waited > 5*time.Second {
			t.Errorf("%s after the cut it gives %v", waited, err)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(frame{flags: again, received: 2, data: []byte("abc")}.bytes(), frame{offset: 1, read: 9, data: []byte("bcd")}.bytes())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		l := newLink(false, nil)
		_, _ = l.Write([]byte("some bytes"))
		for _, data := range [][]byte{first, second} {
			if f, ok := readFrame(data); ok {
				if !bytes.Equal(f.bytes(), data) {
					t.Fatalf("%q is read as %+v", data, f)
				}
				l.receive(f)
				l.next()
			}
		}
		if l.confirmed > l.sent || l.sent > 10 || l.received != uint64(l.in.Len()) {
			t.Fatalf("%d confirmed, %d sent, %d received", l.confirmed, l.sent, l.received)
		}
	})
}
