package netsource

import (
	"strings"
	"sync"
	"testing"

	"github.com/flowd/flowd/plugins/api"
)

// hearDatagrams expects each as a datagram of its own.
func (p peer) hearDatagrams(want ...string) {
	p.t.Helper()
	buffer := make([]byte, bufferSize)
	for _, text := range want {
		if n, err := p.Read(buffer); string(buffer[:n]) != text {
			p.t.Fatalf("got %.200q and %v, want %.200q", buffer[:n], err, text)
		}
	}
}

func TestEachSenderGetsItsReplies(t *testing.T) {
	var senders sync.Map
	s := start(t, UDP(), settings{}, &flow{before: func(frames []*api.Message) {
		for _, frame := range frames {
			senders.Store(string(frame.Body), frame.Origin.RemoteAddr)
		}
	}})
	first, second := dial(t, s).say("a\r\nfail\nb"), dial(t, s).say("").say("c")
	first.hearDatagrams("a\r\n", "b\n")
	second.hearDatagrams("c\n")
	if from, _ := senders.Load("c"); from != second.LocalAddr().String() {
		t.Errorf("remote_addr is %v, not %s", from, second.LocalAddr())
	}
}

func TestADatagramIsAStreamOfItsOwn(t *testing.T) {
	s := start(t, UDP(), codecOf("length_field", settings{"size": 1, "max_frame": 4}), &flow{})
	dial(t, s).say("\x03a").say("\x05large\x01b").say("\x01c").hearDatagrams("\x01b", "\x01c")

	large := strings.Repeat("x\n", 4000)
	dial(t, start(t, UDP(), codecOf("whole", settings{}), &flow{})).say(large).hearDatagrams(large)
}

func TestAStopFinishesTheDatagramsThatHaveArrived(t *testing.T) {
	made, err := create(UDP(), "source.test", settings{})
	must(t, err)
	p := dial(t, made).say("a").say("b")
	run(t, made, &flow{}).stop()
	p.hearDatagrams("a\n", "b\n")
}
