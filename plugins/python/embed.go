// Package python carries the source of the Python SDK, so that a new plugin can
// be given a copy and run with nothing to install.
package python

import "embed"

// SDK holds the folder flowd_plugin.
//
//go:embed flowd_plugin/*.py flowd_plugin/*.pyi flowd_plugin/py.typed
var SDK embed.FS
