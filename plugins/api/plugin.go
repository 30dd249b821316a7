package api

import "time"

// Offer is everything that one plugin provides.
type Offer struct {
	// Config describes the plugin's own `config { }` block.
	Config   Component
	Handlers []HandlerType
	Sources  []SourceType
}

// PluginStatus is how a running plugin is doing.
type PluginStatus struct {
	// PIDs has one process id for each instance that is up.
	PIDs     []int `json:"pids"`
	Restarts int64 `json:"restarts"`
	Calls    int64 `json:"calls"`
	// LatencyMillis is the recent mean time of a call.
	LatencyMillis float64   `json:"latency_ms"`
	LastError     string    `json:"last_error,omitempty"`
	LastErrorAt   time.Time `json:"last_error_at,omitzero"`
}
