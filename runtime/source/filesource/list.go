package filesource

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// listing is what the patterns match at one moment.
type listing struct {
	files []*sighting
	// folders are where a change could alter the listing or its files.
	folders map[string]bool
}

// splitPattern returns the longest start of pattern that is a folder, and the
// rest. So a folder with a bracket in its name is not taken for a pattern.
func splitPattern(pattern string) (folder, rest string) {
	for folder = filepath.Dir(pattern); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if info, err := os.Stat(folder); err == nil && info.IsDir() {
			break
		}
	}
	rest, _ = filepath.Rel(folder, pattern) // folder is a part of pattern.
	return folder, rest
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, `*?[{\`) }

// list finds the regular files that match, other than those in doneDir.
func list(patterns []string, doneDir string) listing {
	found := listing{folders: map[string]bool{}}
	done, _ := statPath(doneDir) // The zero identity is no folder's.
	isDone := map[string]bool{}
	add := func(file string, linked bool) {
		folder := filepath.Dir(file)
		if _, known := isDone[folder]; !known && doneDir != "" {
			info, err := statPath(folder)
			isDone[folder] = err == nil && info.identity == done.identity
		}
		info, err := statPath(file)
		if err != nil || !info.regular || isDone[folder] {
			return
		}
		found.files = append(found.files, &sighting{path: file, fileInfo: info})
		found.folders[folder] = true
		if linked {
			if target, err := filepath.EvalSymlinks(file); err == nil {
				found.folders[filepath.Dir(target)] = true
			}
		}
	}
	for _, pattern := range patterns {
		folder, rest := splitPattern(pattern)
		found.folders[folder] = true
		if info, err := os.Lstat(pattern); err == nil {
			add(pattern, info.Mode()&fs.ModeSymlink != 0)
			continue
		}
		walk(folder, rest, func(file string, mode fs.FileMode) { add(file, mode&fs.ModeSymlink != 0) })
		for parent := path.Dir(rest); parent != "."; parent = path.Dir(parent) {
			walk(folder, parent, func(name string, mode fs.FileMode) {
				if mode.IsDir() {
					found.folders[name] = true
				}
			})
		}
	}
	return found
}

// walk visits what matches pattern in folder. It passes over what it cannot read.
func walk(folder, pattern string, visit func(name string, mode fs.FileMode)) {
	options := []doublestar.GlobOption{doublestar.WithNoHidden()}
	if strings.Contains(pattern, "**") {
		options = append(options, doublestar.WithNoFollow()) // Links could form a loop.
	}
	_ = doublestar.GlobWalk(os.DirFS(folder), pattern, func(name string, entry fs.DirEntry) error {
		visit(filepath.Join(folder, name), entry.Type())
		return nil
	}, options...)
}

// matches says whether one of the patterns would list a file at path.
func matches(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		folder, rest := splitPattern(pattern)
		within, err := filepath.Rel(folder, path)
		return pattern == path || err == nil && filepath.IsLocal(within) && doublestar.MatchUnvalidated(rest, within)
	})
}

// neighbours returns the regular files in folder.
func neighbours(folder string) ([]*sighting, error) {
	entries, err := os.ReadDir(folder)
	var files []*sighting
	for _, entry := range entries {
		file := filepath.Join(folder, entry.Name())
		if info, err := statPath(file); err == nil && info.regular {
			files = append(files, &sighting{path: file, fileInfo: info})
		}
	}
	return files, err
}
