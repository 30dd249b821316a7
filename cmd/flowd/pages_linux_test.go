package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestOnlyWhatCanBeReadAgainIsUnmapped(t *testing.T) {
	entry := func(start int, access, path string, anonymous, swapped int) string {
		return fmt.Sprintf("%08x-%08x %s 00000000 fe:00 12     %s\nRss:   64 kB\nAnonymous:  %d kB\nSwap:   %d kB\nVmFlags: rd mr \n",
			start, start+0x1000, access, path, anonymous, swapped)
	}
	const own = "/my apps/flowd"
	smaps := entry(0x1000, "r-xp", own, 0, 0) + entry(0x2000, "r--p", own, 0, 0) +
		entry(0x3000, "r--p", own, 4, 0) + entry(0x4000, "r--p", own, 0, 4) + entry(0x5000, "rw-p", own, 0, 0) +
		entry(0x6000, "r-xp", "/other"+own, 0, 0) + entry(0x7000, "r--p", "", 0, 0)
	if got, want := pristineMappings(smaps, own), []region{{0x1000, 0x2000}, {0x2000, 0x3000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestSheddingUnmapsPagesOfTheProgram(t *testing.T) {
	mapped := func() (kibibytes int) {
		status, _ := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(status), "RssFile:")
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			t.Skip("this kernel does not say what is mapped")
		}
		return kibibytes
	}
	ended, end := context.WithCancel(t.Context())
	end()
	before := mapped()
	if err := shedStartPages(ended); err != nil {
		t.Fatal(err)
	}
	if after := mapped(); after >= before {
		t.Errorf("%d KiB were mapped before, and %d after", before, after)
	}
}
