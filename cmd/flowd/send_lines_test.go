package main

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// However the input is cut, its lines are those that bufio finds.
func FuzzScanLongLines(f *testing.F) {
	f.Add("one\r\n\ntwo\rthree")
	lines := func(scanner *bufio.Scanner, split bufio.SplitFunc) (all []string) {
		for scanner.Split(split); scanner.Scan(); {
			all = append(all, scanner.Text())
		}
		return all
	}
	f.Fuzz(func(t *testing.T, input string) {
		want := lines(bufio.NewScanner(strings.NewReader(input)), bufio.ScanLines)
		halves := bufio.NewScanner(iotest.HalfReader(strings.NewReader(input)))
		halves.Buffer(make([]byte, 2), bufio.MaxScanTokenSize)
		if got := lines(halves, scanLongLines()); !slices.Equal(got, want) {
			t.Fatalf("got %q, not %q", got, want)
		}
	})
}
