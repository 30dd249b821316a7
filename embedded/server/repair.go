package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/flowd/flowd/embedded/jetstream"
	"github.com/flowd/flowd/runtime/broker"
)

// A repair makes the new streams in repairFolder, and then writes its plan
// there. Before that nothing has changed. After it, whoever claims the data
// folder next finishes the repair.
const (
	repairFolder = "repairing"
	planFile     = "plan"
	asidePrefix  = "damaged-"
)

type repairPlan struct {
	// Aside is the folder for the streams that are replaced.
	Aside   string   `json:"aside"`
	Streams []string `json:"streams"`
}

// Mending says how to repair a data folder.
type Mending struct {
	// Streams are set aside. Fill writes those that take their place.
	Streams []string
	Fill    func(broker.Broker) error
}

// Repair shows examine what a data folder holds, and mends it if that says how.
// It then returns the folder that has the old files.
func Repair(options Options, examine func(broker.Remains) (*Mending, error)) (aside string, err error) {
	dir := options.Dir
	if !exists(filepath.Join(dir, formatFile)) && !HoldsStore(dir) {
		return "", fmt.Errorf("%s is not a data folder of flowd's: name one with --data-dir", dir)
	}
	lock, err := claimFolder(dir)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	found, err := surveyFolder(dir)
	if err != nil {
		return "", fmt.Errorf("cannot read the data folder: %w", err)
	}
	mending, err := examine(found.Remains)
	if mending == nil || err != nil {
		return "", err
	}
	if err := checkWritable(dir); err != nil {
		return "", err
	}
	_ = (&disk{dir: dir, log: options.Log, unreserved: true}).room() // It frees the reserve if that is needed.
	options.Dir, options.unreserved = filepath.Join(dir, repairFolder), true
	if err := os.RemoveAll(options.Dir); err != nil {
		return "", err
	}
	if err := Restore(options, mending.Fill); err != nil {
		return "", errors.Join(fmt.Errorf("nothing was repaired: %w", err), os.RemoveAll(options.Dir))
	}
	if aside, err = os.MkdirTemp(dir, asidePrefix+time.Now().UTC().Format(time.DateOnly)+"-"); err != nil {
		return "", err
	}
	plan := repairPlan{Aside: filepath.Base(aside)}
	for _, name := range mending.Streams {
		plan.Streams = append(plan.Streams, jetstream.StreamName(name))
	}
	text, _ := json.Marshal(plan) // It holds only strings.
	path := filepath.Join(options.Dir, planFile)
	if err := errors.Join(syncPath(dir), prepareFile(path, text)); err != nil {
		return "", err
	}
	if err := commitFile(path); err != nil {
		return "", err
	}
	return aside, finishRepair(dir)
}

// finishRepair carries out the plan, if there is one. Each step can be repeated.
func finishRepair(dir string) error {
	staged := filepath.Join(dir, repairFolder)
	text, err := os.ReadFile(filepath.Join(staged, planFile))
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.RemoveAll(staged) // It only takes up space.
		return nil
	}
	var plan repairPlan
	if err == nil {
		err = json.Unmarshal(text, &plan)
	}
	if err == nil {
		err = plan.carryOut(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot finish the repair of the data folder %s: %w", dir, err)
	}
	return errors.Join(os.Remove(filepath.Join(staged, planFile)), syncPath(staged), os.RemoveAll(staged))
}

func (plan repairPlan) carryOut(dir string) error {
	aside, streams, staged := filepath.Join(dir, plan.Aside), streamsFolder(dir), streamsFolder(filepath.Join(dir, repairFolder))
	if err := errors.Join(os.MkdirAll(aside, 0o700), os.MkdirAll(streams, 0o700)); err != nil {
		return err
	}
	for _, name := range plan.Streams {
		old, current, mended := filepath.Join(aside, name), filepath.Join(streams, name), filepath.Join(staged, name)
		var err error
		switch {
		case exists(old):
		case exists(current):
			err = os.Rename(current, old)
		default: // So that the mended one is not taken for it.
			err = os.Mkdir(old, 0o700)
		}
		if err = errors.Join(err, syncPath(aside)); err == nil && exists(mended) {
			err = os.Rename(mended, current)
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(syncPath(streams), prepareFormat(dir)); err != nil {
		return err
	}
	return commitFile(filepath.Join(dir, formatFile))
}
