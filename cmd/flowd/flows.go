package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/host"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/wheel"
)

// flows is a configuration that is loaded, with its plugins running. run and
// validate get theirs in the same way.
type flows struct {
	catalogue
	definition *model.Definition
	plugins    map[string]*host.Plugin
	wheel      *wheel.Wheel
	log        *logging.Log
}

// variableFlags adds the flags that give variables their values.
func variableFlags(cmd *cobra.Command, options *loader.Options) {
	cmd.Flags().StringArrayVar(&options.Vars, "var", nil, "give a variable a value, as `name=value`; may be repeated")
	cmd.Flags().StringArrayVar(&options.VarFiles, "var-file", nil, "read variables' values from this HCL `file`; may be repeated")
}

// loadFlows returns flows that must be closed, or a *loader.Error.
func loadFlows(ctx context.Context, cmd *cobra.Command, options loader.Options) (*flows, error) {
	f := newFlows(cmd)
	if err := f.read(ctx, options); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// newFlows returns flows that know the built-in components, and must be closed.
func newFlows(cmd *cobra.Command) *flows {
	f := &flows{plugins: map[string]*host.Plugin{}, wheel: wheel.New(), log: logging.New(cmd.ErrOrStderr())}
	f.catalogue = builtIns(f.wheel, cmd.InOrStdin(), cmd.OutOrStdout())
	return f
}

// read loads the definition. The plugins that it starts run on if it fails.
func (f *flows) read(ctx context.Context, options loader.Options) (err error) {
	options.Environ = os.Environ()
	known := &options.Catalogue
	known.Handlers, known.Sources, known.Triggers = f.components()
	known.CheckSelector = func(text string) error {
		_, err := selector.Parse(text)
		return err
	}
	known.Plugin = func(declared *model.Plugin) (*api.Offer, error) { return f.launch(ctx, declared) }
	if f.definition, err = loader.Load(options); err != nil {
		return err
	}
	f.log.Configure(f.definition.Daemon, f.definition.Secrets)
	return nil
}

// launch starts a plugin, and adds what it offers to the catalogue.
func (f *flows) launch(ctx context.Context, declared *model.Plugin) (*api.Offer, error) {
	plugin, err := host.Launch(ctx, host.Options{
		Name: declared.Name, Command: declared.Command, Dir: declared.Dir, Env: declared.Env,
		SHA256: declared.SHA256, Instances: declared.Instances, Log: f.log.Logger(),
	})
	if err != nil {
		return nil, err
	}
	f.plugins[declared.Name] = plugin
	f.add(declared.Name, plugin.Offer())
	return plugin.Offer(), nil
}

// configurePlugins gives each plugin its config block.
func (f *flows) configurePlugins(ctx context.Context) error {
	for _, declared := range f.definition.Plugins {
		if err := f.plugins[declared.Name].Configure(ctx, declared.Config); err != nil {
			return fmt.Errorf("%s: %s", declared.Pos, logging.Redactor(f.definition.Secrets)(err.Error()))
		}
	}
	return nil
}

func (f *flows) close() {
	var closing sync.WaitGroup
	for name, plugin := range f.plugins {
		closing.Go(func() {
			if err := plugin.Close(); err != nil {
				f.log.Logger().Warn("did not stop cleanly", "plugin", name, "error", err)
			}
		})
	}
	closing.Wait()
	f.wheel.Close()
}

// reportMistakes prints a configuration's mistakes, and returns what ends flowd.
func reportMistakes(cmd *cobra.Command, err error) error {
	mistakes, ok := errors.AsType[*loader.Error](err)
	if !ok {
		return err
	}
	colour := isTerminal(cmd.ErrOrStderr()) && os.Getenv("NO_COLOR") == ""
	return &exitError{code: 1, err: mistakes.WriteText(cmd.ErrOrStderr(), colour)}
}
