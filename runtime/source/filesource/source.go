// Package filesource is the file source. It tails files across rotation, or
// reads each file of a drop folder once.
//
// It works in rounds. A round lists the files, tells the known from the new
// (survey.go), and reads what has been added (read.go). A file is known by its
// inode and a fingerprint of what was read, never by its name.
package filesource

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/source"
)

type settings struct {
	Paths   []string      `json:"paths" flowd:"required,path" doc:"The files to read: names, or patterns with *, ?, [a-z], {a,b} and ** for any depth of folders. Wildcards skip hidden files."`
	Codec   codec.Config  `json:"codec" flowd:"choice" default:"lines" doc:"How a file is cut into messages."`
	Follow  bool          `json:"follow" default:"true" doc:"True reads what is added to a file as it comes, across rotation. False reads each file once it has settled, as the whole codec always does."`
	Settle  time.Duration `json:"settle" default:"5s" doc:"How long a file must stay unchanged to count as complete: one in a drop folder, or one that was rotated away."`
	DoneDir string        `json:"done_dir" flowd:"path" doc:"The folder that a file is moved to once it is read. Nothing there is overwritten. It needs follow = false."`
}

// follows says that files are tailed.
func (s *settings) follows() bool { return s.Follow && s.Codec.Whole == nil }

func (s *settings) Check() error {
	errs := []error{s.Codec.Check()}
	if s.Paths != nil && len(s.Paths) == 0 {
		errs = append(errs, api.Invalid("paths", "name at least one file or pattern"))
	}
	for _, path := range s.Paths {
		if _, rest := splitPattern(path); path == "" || !doublestar.ValidatePattern(rest) {
			errs = append(errs, api.Invalid("paths", `%q is not a file's name or a pattern such as "in/*.csv"; put \ before a [ or { that is part of a name`, path))
		}
		if s.DoneDir != "" && filepath.Dir(path) == filepath.Clean(s.DoneDir) {
			errs = append(errs, api.Invalid("done_dir", "%s is where the files are read from; choose another folder", s.DoneDir))
		}
	}
	if s.DoneDir != "" && s.follows() {
		errs = append(errs, api.Invalid("done_dir", "a file that is followed is never done; set follow = false"))
	}
	return errors.Join(errs...)
}

// Type returns the file source.
func Type() source.Type {
	return source.TypeOf(api.Spec{
		Name: "file",
		Doc:  "Tails files, or reads those that are dropped into a folder. It remembers how far it got, and a new file under an old name is new.",
	}, newSource)
}

type fileSource struct {
	*settings
	codec     *codec.Codec
	log       *slog.Logger
	untilIdle bool
}

func newSource(env source.Env, settings *settings) (source.Source, error) {
	framing, err := codec.New(settings.Codec, env.MaxMessageSize)
	if err != nil {
		return nil, err
	}
	for i, path := range settings.Paths {
		if settings.Paths[i], err = filepath.Abs(path); err != nil {
			return nil, err
		}
		if err := checkLiteral(settings.Paths[i], env.UntilIdle); err != nil {
			return nil, &api.SettingError{Name: "paths", Err: err}
		}
	}
	if settings.DoneDir != "" {
		if err := os.MkdirAll(settings.DoneDir, doneDirMode); err != nil {
			return nil, &api.SettingError{Name: "done_dir", Err: err}
		}
	}
	return &fileSource{settings: settings, codec: framing.ForFiles(), log: env.Log, untilIdle: env.UntilIdle}, nil
}

// checkLiteral refuses a path without wildcards that can never be read.
func checkLiteral(path string, mustExist bool) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		if _, rest := splitPattern(path); mustExist && !hasWildcard(rest) {
			return fmt.Errorf("%w; check the name, which starts at the flow file's folder if it is relative", err)
		}
		return nil
	case info.IsDir():
		return fmt.Errorf("%s is a folder; to read the files in it, write %q", path, filepath.Join(path, "*"))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; to read a pipe, use the stdin source", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func (s *fileSource) Finite() bool { return s.untilIdle }
func (s *fileSource) Close() error { return nil }

func (s *fileSource) Run(ctx context.Context, inlet source.Inlet) error {
	r := &run{fileSource: s, inlet: inlet}
	err := r.load(ctx)
	if err == nil {
		err = r.rounds(ctx)
	}
	if ctx.Err() != nil {
		err = nil
	}
	r.releaseAll()
	return errors.Join(err, r.save(ctx))
}

// run is one call of Run.
type run struct {
	*fileSource
	inlet source.Inlet

	state state
	// dirty says that state has changed since it was saved.
	dirty bool
	// savedSize is the size of the last save, and unsaved that of what has been
	// read since.
	savedSize, unsaved int

	// now is when this round began, and due when the next must.
	now, due time.Time
	// sightings are the files of this round, and earlier those of the last.
	sightings, earlier map[identity]*sighting
	// complaints are the last troubles that were logged, by path.
	complaints map[string]string
	openFiles  int
}

func (r *run) rounds(ctx context.Context) error {
	var changes *watcher
	if !r.untilIdle {
		changes = newWatcher(r.log)
		defer changes.close()
	}
	for ctx.Err() == nil {
		folders, cost, err := r.round(ctx, time.Now())
		if err != nil {
			return err
		}
		if r.untilIdle {
			if r.due.IsZero() {
				return nil
			}
		} else if !changes.watch(folders) {
			changes.wait(ctx, r.due, cost)
		}
	}
	return nil
}

// round reads what there is to read. It returns the folders to watch, and how
// long it took to list them.
func (r *run) round(ctx context.Context, now time.Time) (map[string]bool, time.Duration, error) {
	r.now, r.due = now, time.Time{}
	start := time.Now()
	listing := list(r.Paths, r.DoneDir)
	cost := time.Since(start)
	if err := r.survey(ctx, listing); err != nil {
		return nil, 0, err
	}
	return listing.folders, cost, r.readAll(ctx)
}

// wakeAt asks for a round no later than at.
func (r *run) wakeAt(at time.Time) {
	if r.due.IsZero() || at.Before(r.due) {
		r.due = at
	}
}

// complain reports a file's trouble once, so that the other files can go on.
// With untilIdle nothing would try again, so it is a dead letter.
func (r *run) complain(ctx context.Context, path string, trouble error) error {
	if r.complaints[path] == trouble.Error() {
		return nil
	}
	const most = 10_000
	if r.complaints == nil || len(r.complaints) == most {
		r.complaints = map[string]string{}
	}
	r.complaints[path] = trouble.Error()
	if r.untilIdle {
		return r.inlet.Reject(ctx, &api.Message{Origin: &api.Origin{File: path}}, api.Reject(trouble))
	}
	r.log.Error("cannot finish a file, and will keep trying", "file", path, "error", trouble)
	return nil
}
