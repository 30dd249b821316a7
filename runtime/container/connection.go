package container

import "github.com/flowd/flowd/runtime/source"

// Connect implements source.Inlet.
func (c *Container) Connect() source.Connection { return nil }
