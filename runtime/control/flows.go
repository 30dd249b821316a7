package control

import "github.com/flowd/flowd/runtime/model"

// Flows is the shape of the running configuration. It holds no expression, and
// no setting of a handler.
type Flows struct {
	Destinations []DestinationOutline `json:"destinations"`
	Owners       []OwnerOutline       `json:"owners"`
	// Chains has the chain blocks that are called, by name.
	Chains map[string][]HandlerOutline `json:"chains"`
}

// DestinationOutline is a queue or topic block.
type DestinationOutline struct {
	Ref      model.Ref `json:"ref"`
	Position string    `json:"position"`
	// Settings has its limits, as text.
	Settings map[string]string `json:"settings"`
}

// OwnerOutline is a listener, source or trigger block.
type OwnerOutline struct {
	Ref      model.Ref `json:"ref"`
	Position string    `json:"position"`
	// From is a listener's destination, and Type a source's or trigger's type.
	From model.Ref `json:"from,omitempty"`
	Type string    `json:"type,omitempty"`
	// Settings has those that say what it takes and when, as text.
	Settings map[string]string `json:"settings"`
	// Targets lists the destinations and triggers that its chains can reach.
	Targets    []model.Ref      `json:"targets"`
	DeadLetter model.Ref        `json:"dead_letter,omitempty"`
	Handlers   []HandlerOutline `json:"handlers"`
	// Events has its other chains, such as on_error.
	Events map[string][]HandlerOutline `json:"events"`
}

// HandlerOutline is a handler block.
type HandlerOutline struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Position string `json:"position"`
	// Conditional says that it has a when.
	Conditional bool        `json:"conditional,omitempty"`
	Targets     []model.Ref `json:"targets,omitempty"`
	// Branches are a switch's, and Calls is the key in Flows.Chains of a call's chain.
	Branches [][]HandlerOutline `json:"branches,omitempty"`
	Calls    string             `json:"calls,omitempty"`
}
