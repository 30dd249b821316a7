package main

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/flowd/flowd/runtime/reference"
)

// partsOf returns the parts that are some step's name.
func partsOf(all []scene) map[string]bool {
	covered := map[string]bool{}
	for _, sc := range all {
		for _, st := range sc.steps {
			part, _, _ := strings.Cut(st.name, ",")
			covered[part] = true
		}
	}
	return covered
}

// checkComplete fails unless each part has a step.
func checkComplete(parts []string, all []scene) error {
	covered := partsOf(all)
	if missing := slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return covered[part] }); len(missing) > 0 {
		return fmt.Errorf("the sweep has no case for %s; add one in tests/bench/sweep_*.go", strings.Join(missing, ", "))
	}
	return nil
}

// listParts asks flowd what it is made of.
func listParts(ctx context.Context, s settings) (parts []string, err error) {
	_, err = runTrial(ctx, s, "parts", 0, func(t *trial) (figures, error) {
		for _, list := range []func(*stage) ([]string, error){components, commands, operations} {
			some, err := list(&stage{trial: t})
			if err != nil {
				return nil, err
			}
			parts = append(parts, some...)
		}
		return nil, nil
	})
	return slices.Compact(sorted(parts)), err
}

// components lists the handlers, functions, sources, triggers and codecs.
func components(s *stage) (parts []string, err error) {
	printed, err := s.command("describe", "--json")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(printed) {
		var entry reference.Entry
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			return nil, err
		}
		if entry.Role != reference.Block {
			parts = append(parts, string(entry.Role)+" "+entry.Name)
		}
		for _, field := range entry.Fields {
			for _, choice := range field.Type.Fields {
				if field.Name == "codec" {
					parts = append(parts, "codec "+choice.Name)
				}
			}
		}
	}
	return parts, nil
}

var listedCommand = regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)

// commands lists the commands, from the help of each that has others below it.
// One that has a step is known to have none, which saves a process.
func commands(s *stage) (parts []string, err error) {
	covered := partsOf(scenes())
	for pending := []string{""}; len(pending) > 0; pending = pending[1:] {
		var help string
		if !covered["command"+pending[0]] {
			if help, err = s.command(append([]string{"help"}, strings.Fields(pending[0])...)...); err != nil {
				return nil, err
			}
		}
		if !strings.Contains(help, "[command] --help") {
			parts = append(parts, "command"+pending[0])
			continue
		}
		for _, below := range listedCommand.FindAllStringSubmatch(help, -1) {
			pending = append(pending, pending[0]+" "+below[1])
		}
	}
	return parts, nil
}

// operations lists what the daemon's OpenAPI file describes.
func operations(s *stage) (parts []string, err error) {
	if err := s.run(`queue "q" {}`); err != nil {
		return nil, err
	}
	text, err := s.fetch(s.address, "GET /v1/openapi.yaml", nil)
	if err != nil {
		return nil, err
	}
	var description struct{ Paths map[string]map[string]any }
	err = yaml.Unmarshal([]byte(text), &description)
	for path, item := range description.Paths {
		for method := range item {
			if method != "parameters" {
				parts = append(parts, "api "+strings.ToUpper(method)+" "+path)
			}
		}
	}
	return parts, err
}
