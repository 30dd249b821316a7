// Package conformance checks that handlers and sources keep the contract of
// package api. One suite serves built-in components and plugins in any
// language, and `flowd plugin check` runs it.
//
// Handlers really run, so their effects happen. Sources are told that none of
// their messages is safe, so they acknowledge nothing upstream.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/internal/settings"
)

// Settings are one component's settings, spelled as in a flow ("5s"). A block
// is a map.
type Settings = map[string]any

// Options is what the suite cannot know by itself.
type Options struct {
	// Settings are by component name; "config" is the plugin's own block. A
	// component that lacks a required setting is skipped.
	Settings map[string]Settings
	// Body is a payload that the handlers should accept: a JSON object if nil.
	Body []byte
	// Timeout is the deadline of each call: 10 seconds if 0.
	Timeout time.Duration
	// Configure, if set, is given the plugin's config block.
	Configure func(context.Context, api.Config) error
	// Status, if set, lets the suite see a plugin's process die.
	Status func() api.PluginStatus
}

// Verdict is how a check ended.
type Verdict string

// The verdicts. A warning is something that is allowed, but often a mistake.
const (
	Passed  Verdict = "ok"
	Warned  Verdict = "warning"
	Skipped Verdict = "skipped"
	Failed  Verdict = "failed"
)

// Result is one check of one component.
type Result struct {
	Component string  `json:"component"` // As "handler upper".
	Check     string  `json:"check"`
	Verdict   Verdict `json:"verdict"`
	Detail    string  `json:"detail,omitempty"`
}

// Report lists the checks in the order in which they ran.
type Report []Result

// Err joins the checks that failed. It is nil if none did.
func (r Report) Err() error {
	var errs []error
	for _, result := range r {
		if result.Verdict == Failed {
			errs = append(errs, fmt.Errorf("%s: %s: %s", result.Component, result.Check, result.Detail))
		}
	}
	return errors.Join(errs...)
}

// Offer checks everything that a plugin provides.
func Offer(ctx context.Context, offer *api.Offer, options Options) Report {
	s := newSuite(ctx, "plugin", options)
	s.check("offers what is named", func() error { return checkNames(offer, options) })
	config, ok := s.configFor(offer.Config)
	if ok && options.Configure != nil {
		ok = s.check("takes its config", func() error { return options.Configure(ctx, config) })
	}
	if !ok {
		return s.report
	}
	for _, handler := range offer.Handlers {
		s.report = append(s.report, Handler(ctx, handler, options)...)
	}
	for _, source := range offer.Sources {
		s.report = append(s.report, Source(ctx, source, options)...)
	}
	return s.report
}

func checkNames(offer *api.Offer, options Options) error {
	names := []string{offer.Config.Spec.Name}
	for _, handler := range offer.Handlers {
		names = append(names, handler.Spec.Name)
	}
	for _, source := range offer.Sources {
		names = append(names, source.Spec.Name)
	}
	if len(names) == 1 {
		return errors.New("it has no handler and no source")
	}
	for name := range options.Settings {
		if !slices.Contains(names, name) {
			return fmt.Errorf("settings are given for %q, but it has only %q", name, names)
		}
	}
	return nil
}

const maxMessageSize = 8 << 20

// suite gathers the results of one component.
type suite struct {
	Options
	ctx       context.Context
	component string
	env       api.Env
	report    Report
	stuck     bool // A check never returned, so no more can be trusted.
}

func newSuite(ctx context.Context, component string, options Options) *suite {
	options.Timeout = cmp.Or(options.Timeout, 10*time.Second)
	if options.Body == nil {
		options.Body = []byte(`{"id":1,"text":"hello"}`)
	}
	if options.Status == nil {
		options.Status = func() api.PluginStatus { return api.PluginStatus{} }
	}
	env := api.Env{Owner: "listener.check", Log: slog.New(slog.DiscardHandler), MaxMessageSize: maxMessageSize}
	return &suite{Options: options, ctx: ctx, component: component, env: env}
}

// remark ends a check with a verdict other than a pass or a failure.
type remark struct {
	verdict Verdict
	error
}

func warn(format string, args ...any) error { return remark{Warned, fmt.Errorf(format, args...)} }
func skip(format string, args ...any) error { return remark{Skipped, fmt.Errorf(format, args...)} }

// check records how run ends, and returns whether later checks can build on it.
func (s *suite) check(name string, run func() error) bool {
	if s.stuck {
		return false
	}
	before := s.Status()
	ended := make(chan error, 1)
	// Code that never returns cannot be waited for, and is left behind.
	go func() { ended <- guard(run) }()
	var err error
	select {
	case err = <-ended:
	case <-s.ctx.Done():
		err, s.stuck = s.ctx.Err(), true
	case <-time.After(4 * s.Timeout):
		err, s.stuck = errors.New("it did not return after its context ended"), true
	}
	after := s.Status()
	if slices.ContainsFunc(before.PIDs, func(pid int) bool { return !slices.Contains(after.PIDs, pid) }) {
		err = fmt.Errorf("the plugin's process died: %s", cmp.Or(after.LastError, fmt.Sprint(err)))
	}
	result := Result{Component: s.component, Check: name, Verdict: Passed}
	if err != nil {
		result.Verdict, result.Detail = Failed, err.Error()
	}
	if mild, ok := errors.AsType[remark](err); ok {
		result.Verdict = mild.verdict
	}
	s.report = append(s.report, result)
	return result.Verdict == Passed || result.Verdict == Warned
}

func guard(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return run()
}

// configFor runs the checks that all components share, and returns the config.
func (s *suite) configFor(component api.Component) (config api.Config, ok bool) {
	s.check("is documented", func() error {
		if component.Spec.Doc == "" {
			return warn("it has no doc, for `flowd describe` to show")
		}
		return checkDocs(component.Spec.Fields)
	})
	// Through a channel, as a check that is stuck may still be running.
	made := make(chan api.Config, 1)
	ok = s.check("accepts its settings", func() error {
		given := s.Settings[component.Spec.Name]
		config, err := settings.Config(component, given)
		made <- config
		if _, pinned := errors.AsType[*api.SettingError](err); pinned && given == nil {
			return skip("give it settings: %w", err)
		}
		return err
	})
	if ok {
		config = <-made
	}
	return config, ok
}

func checkDocs(fields []api.Field) error {
	for _, field := range fields {
		if field.Doc == "" {
			return warn("the setting %q has no doc", field.Name)
		}
		if err := checkDocs(field.Type.Fields); err != nil {
			return err
		}
	}
	return nil
}
