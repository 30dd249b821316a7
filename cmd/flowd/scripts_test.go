package main

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
)

var updateScripts = flag.Bool("update-scripts", false, "write what the scripts in testdata/flows compare with anew")

// The scripts run the commands that need no daemon: test, fmt and validate.
func TestFlowCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/flows", UpdateScripts: *updateScripts, Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return nil
	}})
}

func TestEveryCommandHasExamplesWithFlagsThatExist(t *testing.T) {
	root, call := rootCommand(), regexp.MustCompile(`flowd ([^|&<>)\n]*)`)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%q needs a summary, and an example of its use", cmd.CommandPath())
		}
		if cmd.Parent() == root && cmd.GroupID == "" && !strings.Contains("help completion version", cmd.Name()) {
			t.Errorf("%q is under no heading: add it in addHelp", cmd.CommandPath())
		}
		for _, match := range call.FindAllStringSubmatch(cmd.Example, -1) {
			named, args, err := root.Find(strings.Fields(match[1]))
			if err != nil {
				t.Errorf("%s: %v", match[0], err)
			}
			for _, arg := range args {
				if name, _ := strings.CutPrefix(arg, "--"); name != arg && name != "" && named.Flag(name) == nil {
					t.Errorf("%s: there is no flag %s", match[0], arg)
				}
			}
		}
		for _, below := range cmd.Commands() {
			visit(below)
		}
	}
	visit(root)
}
