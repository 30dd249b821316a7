package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
)

// The sweep times what no workload covers: each part of flowd at three sizes,
// by the CPU time that it costs.

// scene is a flow, and the steps that are timed on it at each size.
type scene struct {
	axis axis
	// flow, if set, gives the flow of a daemon. While it stays the same from one
	// size to the next, so does the daemon.
	flow  func(*stage) string
	steps []step
}

// axis is what grows.
type axis struct {
	unit  string
	sizes []int
}

const inBytes = "bytes"

var payloads = axis{inBytes, []int{100, 10_000, 1_000_000}}

// tenfold is the usual number of something, and ten and a hundred times that.
func tenfold(unit string, usual int) axis { return axis{unit, []int{usual, 10 * usual, 100 * usual}} }

// step is a row of the report.
type step struct {
	// name is a part of flowd, as "function upper". A variant follows a comma.
	name string
	// flat says that its job does not grow with the size.
	flat bool
	// run times the work, and checks its output.
	run func(*stage) error
}

func scenes() []scene {
	return slices.Concat(functionScenes(), handlerScenes(), codecScenes(), sourceScenes(), messageScenes(), chainScenes(), fleetScenes())
}

func sweep(ctx context.Context, args []string) error {
	var s settings
	s.declareFlags("a regular `expression` that picks cases by name, with those that share their daemon")
	samplesPath := flag.String("samples", "", "a `file` of JSON objects, a line each, to use in place of the generated orders")
	if err := flag.CommandLine.Parse(args); err != nil || flag.NArg() > 0 {
		return errors.New("the sweep takes only flags; see -help")
	}
	only, err := regexp.Compile(s.only)
	if err != nil {
		return err
	}
	samples, err := readSamples(*samplesPath)
	if err != nil {
		return err
	}
	return s.inWorkFolder(func(machine string) error {
		all := scenes()
		parts, err := listParts(ctx, s)
		if err := cmp.Or(err, checkComplete(parts, all)); err != nil {
			return err
		}
		table := growthTable{out: os.Stdout}
		fmt.Println(machine)
		failed := 0
		for i, sc := range all {
			if ctx.Err() != nil || !slices.ContainsFunc(sc.steps, func(st step) bool { return only.MatchString(sc.label(st)) }) {
				continue
			}
			costs, err := sc.measure(ctx, s, i, samples)
			if err != nil {
				fmt.Fprintln(os.Stderr, err)
				failed++
			} else {
				table.add(sc, costs)
			}
		}
		table.finish()
		if failed > 0 {
			return fmt.Errorf("%d cases failed", failed)
		}
		return ctx.Err()
	})
}

// measure plays a scene again if a step seems to outgrow its job, and keeps the
// lower of each cost: a disturbance only ever adds.
func (sc scene) measure(ctx context.Context, s settings, number int, samples [][]byte) (least [][]cost, err error) {
	for take := range 2 {
		var costs [][]cost
		_, err := runTrial(ctx, s, fmt.Sprintf("scene %d take %d", number, take+1), 0, func(t *trial) (_ figures, err error) {
			costs, err = sc.play(t, samples)
			return nil, err
		})
		if err != nil {
			return nil, err
		}
		marked := false
		for i, st := range sc.steps {
			for j := range costs[i] {
				if least != nil && least[i][j].cpu < costs[i][j].cpu {
					costs[i][j] = least[i][j]
				}
			}
			marked = marked || st.outgrows(costs[i])
		}
		if least = costs; !marked {
			break
		}
	}
	return least, nil
}

// play returns each step's cost at each size.
func (sc scene) play(t *trial, samples [][]byte) ([][]cost, error) {
	s, err := newStage(t, sc.axis, samples)
	if err != nil {
		return nil, err
	}
	costs := make([][]cost, len(sc.steps))
	for _, s.size = range sc.axis.sizes {
		if sc.flow != nil {
			if err := s.run(sc.flow(s)); err != nil {
				return nil, fmt.Errorf("the flow of %s: %w", sc.steps[0].name, err)
			}
		}
		for i, st := range sc.steps {
			s.cost = cost{size: s.size}
			if err := st.run(s); err != nil {
				if s.daemon != nil {
					err = s.explain(err)
				}
				return nil, fmt.Errorf("%s, at %d %s: %w", st.name, s.size, sc.axis.unit, err)
			}
			costs[i] = append(costs[i], s.cost)
		}
	}
	return costs, nil
}

func (sc scene) label(st step) string { return st.name + ", by " + sc.axis.unit }
