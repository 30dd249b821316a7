package protocol

import "github.com/flowd/flowd/plugins/api"

// ConfigOf returns config's wire form.
func ConfigOf(config api.Config) *Config {
	return &Config{Fixed: config.Fixed, PerMessage: config.PerMessage}
}

// API returns the config that c carries.
func (c *Config) API() api.Config {
	return api.Config{Fixed: c.GetFixed(), PerMessage: c.GetPerMessage()}
}
