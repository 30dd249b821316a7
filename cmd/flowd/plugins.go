package main

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/host"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
)

// plugin is a running plugin, with what tells a reload whether it can stay.
type plugin struct {
	*host.Plugin
	options host.Options
	program stamps
	// config is zero until it has been given one.
	config model.Digest
	// log is its own, so that what it writes is held back until the secrets of
	// the configuration that starts it are known.
	log *logging.Log
}

// launch returns what a plugin offers. It starts the plugin, unless the flows
// before these have it running just so.
func (f *flows) launch(ctx context.Context, declared *model.Plugin) (*api.Offer, error) {
	if err := f.startPlugin(ctx, declared, f.earlier[declared.Name]); err != nil {
		return nil, err
	}
	return f.plugins[declared.Name].Offer(), nil
}

func (f *flows) startPlugin(ctx context.Context, declared *model.Plugin, earlier *plugin) (err error) {
	options := host.Options{
		Name: declared.Name, Command: declared.Command, Dir: declared.Dir, Env: declared.Env,
		SHA256: declared.SHA256, Instances: declared.Instances,
	}
	p := &plugin{options: options, program: stamps{}, log: logging.New(f.stderr)}
	for _, path := range host.ProgramFiles(options) {
		p.program.add(path)
		f.inputs.add(path)
	}
	if earlier != nil && reflect.DeepEqual(earlier.options, options) && reflect.DeepEqual(earlier.program, p.program) {
		p = earlier
	} else {
		options.Log = p.log.Logger()
		if p.Plugin, err = host.Launch(ctx, options); err != nil {
			return err
		}
	}
	f.plugins[declared.Name] = p
	return nil
}

// configurePlugins gives each plugin its config block. For a block that has
// changed it starts the plugin again, as the old owners still use the old one.
func (f *flows) configurePlugins(ctx context.Context) error {
	digester := f.definition.Digester()
	for _, declared := range f.definition.Plugins {
		var err error
		digest := digester.Config(declared.Config)
		switch f.plugins[declared.Name].config {
		case digest:
			continue
		case model.Digest{}:
		default:
			err = f.startPlugin(ctx, declared, nil)
		}
		if p := f.plugins[declared.Name]; err == nil {
			p.log.Configure(f.definition.Daemon, f.definition.Secrets)
			p.config, err = digest, p.Configure(ctx, declared.Config)
		}
		if err != nil {
			return fmt.Errorf("%s: %s", declared.Pos, logging.Redactor(f.definition.Secrets)(err.Error()))
		}
	}
	return nil
}

// closePlugins closes all but those that kept has too.
func (f *flows) closePlugins(kept map[string]*plugin) {
	var closing sync.WaitGroup
	for name, p := range f.plugins {
		if p != kept[name] {
			closing.Go(func() {
				if err := p.Close(); err != nil {
					f.log.Logger().Warn("did not stop cleanly", "plugin", name, "error", err)
				}
			})
		}
	}
	closing.Wait()
}
