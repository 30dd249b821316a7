package sdk

import (
	"sync/atomic"

	"github.com/flowd/flowd/plugins/api"
)

// Configurable is a *Config of any config struct.
type Configurable interface {
	describe(api.Spec) api.Component
	set(api.Config) error
}

// Config holds the plugin's own `config { }` block, whose config struct is C.
// Put it in Plugin.Config, and share it with the handlers and sources that
// need it. Its zero value is ready to use.
type Config[C any] struct{ settings atomic.Pointer[C] }

// Get returns the settings, which must not be changed. flowd gives them before
// it starts any handler or source. Until then they are the defaults.
func (c *Config[C]) Get() *C {
	if settings := c.settings.Load(); settings != nil {
		return settings
	}
	return api.Defaults[C]()
}

func (c *Config[C]) describe(spec api.Spec) api.Component { return api.Describe[C](spec) }

func (c *Config[C]) set(config api.Config) error {
	settings, err := api.Decode[C](config)
	if err == nil {
		c.settings.Store(settings)
	}
	return err
}
