package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/flowd/flowd/plugins/api"
)

// Others on the machine cannot read what flowd writes, unless the file or
// folder was made beforehand.
const (
	fileMode   = 0o640
	folderMode = 0o750
)

// place is where a file is.
type place struct {
	// folder is fixed by the flow. name is the rest of the path.
	folder, name string
	// confined says that a message had a say in name, which therefore must not
	// lead out of folder.
	confined bool
}

func (p place) path() string { return filepath.Join(p.folder, p.name) }

// placeOf returns the place that a message's path names.
func placeOf(path api.Template) (place, error) {
	if len(path) == 0 {
		return place{}, errors.New("the path is empty")
	}
	folder, name := filepath.Split(path[0])
	at := place{folder: filepath.Clean(folder), name: name + strings.Join(path[1:], ""), confined: len(path) > 1}
	for i := 1; i < len(path); i += 2 {
		if strings.ContainsAny(path[i], "/\\") || strings.ContainsFunc(path[i], func(r rune) bool { return r < ' ' || r == 0x7f }) {
			return place{}, fmt.Errorf("%.100q cannot be part of a file's name, as it has a slash or a control character; replace those, or write each folder in the path itself", path[i])
		}
	}
	for element := range strings.SplitSeq(at.name, "/") {
		if element == "" || element == "." || element == ".." {
			return place{}, fmt.Errorf("%.200q does not name a file within %s", at.name, at.folder)
		}
	}
	return at, nil
}

// tree is the part of os.Root that is needed to make a file.
type tree interface {
	OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error)
	MkdirAll(name string, mode fs.FileMode) error
}

// anywhere is a folder whose links may lead out of it.
type anywhere string

func (a anywhere) OpenFile(name string, flag int, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(filepath.Join(string(a), name), flag, mode)
}

func (a anywhere) MkdirAll(name string, mode fs.FileMode) error {
	return os.MkdirAll(filepath.Join(string(a), name), mode)
}

// open opens the file to read and append, making it and its folders.
func (p place) open() (*os.File, error) {
	if err := os.MkdirAll(p.folder, folderMode); err != nil {
		return nil, err
	}
	var within tree = anywhere(p.folder)
	if p.confined {
		root, err := os.OpenRoot(p.folder)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		within = root
	}
	if err := within.MkdirAll(filepath.Dir(p.name), folderMode); err != nil {
		return nil, err
	}
	return within.OpenFile(p.name, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOCTTY, fileMode)
}

// syncEntries puts on disk the entries that lead to the file. It syncs every
// folder above it, since another writer may have made one and not synced it yet.
func (p place) syncEntries() error {
	path, err := filepath.Abs(p.path())
	if err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	for folder := filepath.Dir(path); folder != path; path, folder = folder, filepath.Dir(folder) {
		const writable = 2
		if syscall.Access(folder, writable) != nil {
			return nil // flowd has made nothing here, or above.
		}
		handle, err := os.Open(folder)
		if err == nil {
			err = errors.Join(handle.Sync(), handle.Close())
		}
		// Some file systems cannot sync a folder, and a drop box cannot be opened.
		if err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// blame gives a failure to open the file its kind. A fault of the disk or of
// the fixed path is no message's fault.
func (p place) blame(err error) error {
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case !p.confined:
	case !fromSystem, errno == syscall.ENAMETOOLONG, errno == syscall.EILSEQ, errno == syscall.EINVAL:
		return api.Reject(err)
	case errno == syscall.EISDIR, errno == syscall.ENOTDIR, errno == syscall.EEXIST, errno == syscall.ELOOP, errors.Is(errno, fs.ErrPermission):
		return api.Ambiguity(err)
	}
	return api.Unavailability(err, 0)
}
