package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/source/httpsource"
	"github.com/flowd/flowd/runtime/wheel"
)

// flows is a configuration that is loaded, with its plugins running. run,
// validate and a reload get theirs in the same way.
type flows struct {
	// unusedDir is the data folder of flows that run on a cluster.
	unusedDir string

	lasting
	definition *model.Definition
	plugins    map[string]*plugin
	// earlier are the plugins of the flows that these are to replace.
	earlier map[string]*plugin
	// inputs are the files that were read.
	inputs stamps
	loaded time.Time
}

// lasting is what outlasts a reload.
type lasting struct {
	// catalogue has the built-in components.
	catalogue
	wheel  *wheel.Wheel
	log    *logging.Log
	stderr io.Writer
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
	f.configureLogs(f.definition.Daemon)
	return f, nil
}

// newFlows returns flows that know the built-in components, and must be closed.
func newFlows(cmd *cobra.Command) *flows {
	s := lasting{wheel: wheel.New(), log: logging.New(cmd.ErrOrStderr()), stderr: cmd.ErrOrStderr()}
	s.catalogue = builtIns(s.wheel, cmd.InOrStdin(), cmd.OutOrStdout())
	return (&flows{lasting: s}).successor()
}

// successor returns flows that are yet to be read, and may take over f's plugins.
func (f *flows) successor() *flows {
	return &flows{lasting: f.lasting, plugins: map[string]*plugin{}, earlier: f.plugins, inputs: stamps{}}
}

// read loads the definition. The plugins that it starts run on if it fails.
func (f *flows) read(ctx context.Context, options loader.Options) (err error) {
	options.Environ, options.OnRead = os.Environ(), f.inputs.add
	known := &options.Catalogue
	known.Handlers, known.Sources, known.Triggers = f.components()
	known.CheckSelector = func(text string) error {
		_, err := selector.Parse(text)
		return err
	}
	known.Routes = httpsource.Routes
	known.Plugin = func(declared *model.Plugin) (*api.Offer, error) { return f.launch(ctx, declared) }
	f.loaded = time.Now()
	f.definition, err = loader.Load(options)
	return err
}

// configureLogs gives the logs their settings, and the definition's secrets.
func (f *flows) configureLogs(daemon model.Daemon) {
	f.log.Configure(daemon, f.definition.Secrets)
	for _, p := range f.plugins {
		p.log.Configure(daemon, f.definition.Secrets)
	}
}

// offered returns the built-in components, and those of the plugins.
func (f *flows) offered() catalogue {
	all := catalogue{handlers: slices.Clone(f.handlers), sources: slices.Clone(f.sources), triggers: f.triggers}
	for _, name := range slices.Sorted(maps.Keys(f.plugins)) {
		all.add(name, f.plugins[name].Offer())
	}
	return all
}

func (f *flows) engineConfig() engine.Config {
	all := f.offered()
	config := engine.Config{
		Definition: f.definition, Loaded: f.loaded, Plugins: map[string]engine.Plugin{},
		Handlers: map[string]chain.Type{}, Sources: map[string]source.Type{}, Triggers: map[string]source.Type{},
	}
	for _, kind := range all.handlers {
		config.Handlers[kind.Spec.Name] = kind
	}
	for _, kind := range all.sources {
		config.Sources[kind.Spec.Name] = kind
	}
	for _, kind := range all.triggers {
		config.Triggers[kind.Spec.Name] = kind
	}
	for name, p := range f.plugins {
		config.Plugins[name] = p
	}
	return config
}

func (f *flows) close() {
	f.closePlugins(nil)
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
