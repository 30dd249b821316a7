package loader

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// IsFlowFile reports whether a file of this name, in a folder given to Load,
// is part of the configuration. Tests are not, nor are hidden files (which
// include Kubernetes' ..data and Emacs's locks) and editors' copies.
func IsFlowFile(name string) bool {
	return strings.EqualFold(filepath.Ext(name), ".hcl") && !isTestFile(name) && !isHidden(name)
}

func isHidden(name string) bool { return strings.ContainsAny(name[:1], ".#~") }

func isTestFile(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_test.hcl") }

// flowFiles expands the folders among paths, and names each file once. A
// folder's subfolders are not read, nor are the var-files that lie in it.
func (l *loader) flowFiles(paths, varFiles []string) []string {
	var files []string
	seen := fileSet{}
	for _, path := range varFiles {
		if info, err := os.Stat(path); err == nil {
			seen.add(info)
		}
	}
	for _, path := range paths {
		l.onRead(path)
		candidates, inFolder := l.candidates(path)
		for _, candidate := range candidates {
			l.onRead(candidate)
			info, err := os.Stat(candidate)
			switch {
			case err != nil:
				l.unreadable(candidate, err)
			case inFolder && !info.Mode().IsRegular():
			case seen.add(info):
				files = append(files, candidate)
			}
		}
	}
	if len(files) == 0 && !l.failed() {
		summary := "No flow files"
		if len(paths) > 0 {
			summary += " in " + strings.Join(paths, ", ")
		}
		l.fail(hcl.Range{}, summary, "Give a flow file, or a folder with *.hcl files. Subfolders, hidden files and *_test.hcl are not read.")
	}
	slices.Sort(files)
	return files
}

func (l *loader) candidates(path string) (files []string, inFolder bool) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		if err == nil && isTestFile(path) { // As from a shell's *.hcl.
			return nil, false
		}
		return []string{path}, false
	}
	return l.filesIn(path, IsFlowFile), true
}

func (l *loader) filesIn(path string, wanted func(name string) bool) (files []string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		l.unreadable(path, err)
	}
	for _, entry := range entries {
		if wanted(entry.Name()) {
			// Join would clean "link/.." into another folder.
			files = append(files, strings.TrimPrefix(strings.TrimSuffix(path, "/")+"/"+entry.Name(), "./"))
		}
	}
	return files
}

func (l *loader) unreadable(path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.fail(hcl.Range{Filename: path}, "Cannot be read: "+err.Error(), "")
}

// fileSet holds files by identity, whatever links lead to them. It is keyed by
// size to keep comparisons few.
type fileSet map[int64][]fs.FileInfo

// add reports whether the file is new.
func (s fileSet) add(info fs.FileInfo) bool {
	if slices.ContainsFunc(s[info.Size()], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return false
	}
	s[info.Size()] = append(s[info.Size()], info)
	return true
}

// noteAuthority lets a reload see that a ca_file has changed. Whatever uses the
// file reports if it cannot be read.
func (l *loader) noteAuthority(setting json.RawMessage) {
	var path string
	if _, known := l.definition.Authorities[string(setting)]; !known && json.Unmarshal(setting, &path) == nil {
		l.onRead(path)
		content, _ := readCapped(path)
		l.definition.Authorities[string(setting)] = sha256.Sum256(content)
	}
}
