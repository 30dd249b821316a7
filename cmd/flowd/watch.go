package main

import (
	"fmt"
	"maps"
	"os"
	"syscall"

	"github.com/flowd/flowd/hcl/loader"
)

// stamps say, by path, how files and folders looked just before they were read.
// Looking again sees what a watch on events would miss: a swapped link, as in a
// Kubernetes volume, and a change on a network share.
type stamps map[string]string

func (s stamps) add(path string) {
	if _, known := s[path]; !known {
		s[path] = stampOf(path)
	}
}

// again returns how they look now.
func (s stamps) again() stamps {
	now := stamps{}
	for path := range maps.Keys(s) {
		now.add(path)
	}
	return now
}

// stampOf is empty for what cannot be found. Of a folder, only the names of its
// flow files count, since flows may write there.
func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	if !info.IsDir() {
		return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.Mode(), info.ModTime().UnixNano())
	}
	names := "/"
	entries, _ := os.ReadDir(path) // The loader reports it.
	for _, entry := range entries {
		if loader.IsFlowFile(entry.Name()) {
			names += entry.Name() + "/"
		}
	}
	return names
}
