package store_test

import (
	"strings"
	"testing"

	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/store"
)

func TestLogsAndKeysAreListedByPrefixAsTheyComeAndGo(t *testing.T) {
	s := open(t, memory.New())
	expect := func(want string) {
		t.Helper()
		var names []string
		for _, log := range s.Logs("b/") {
			names = append(names, log.Name())
		}
		if logs, keys := strings.Join(names, " "), strings.Join(s.Keys("b/"), " "); logs != want || keys != want {
			t.Errorf("got the logs %q and the keys %q, want %q", logs, keys, want)
		}
	}
	expect("")
	for _, name := range []string{"c", "b/2", "b", "b0", "b/1", "a"} {
		s.Log(name)
		s.Put(name, []byte("1"))
	}
	expect("b/1 b/2")
	must(t, s.Delete([]*store.Log{s.Log("b/1")}))
	s.Log("b/3")
	s.Put("b/1", nil)
	s.Put("b/3", []byte("1"))
	expect("b/2 b/3")
}
