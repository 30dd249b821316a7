package model

import "github.com/flowd/flowd/plugins/api"

// Catalogue tells a loader what flows can name.
type Catalogue struct {
	Handlers []api.Component
	Sources  []api.Component
	Triggers []api.Component
	// Plugin starts a plugin, whose Config is not yet set, and returns what it
	// offers. The names in the offer lack the plugin's alias.
	Plugin func(*Plugin) (*api.Offer, error)
	// CheckSelector returns nil for a valid JMS selector. Its error may have a
	// method Column() int, which counts characters from 1.
	CheckSelector func(selector string) error
	// Routes names the requests that an http source with valid settings
	// answers. Sources on one address must have none in common.
	Routes func(api.Config) []string
}
