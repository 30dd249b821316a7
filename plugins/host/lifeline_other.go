//go:build !linux

package host

import "os"

// armLifeline leaves it to the plugin's SDK to watch the pipe.
func armLifeline(*os.File, int) error { return nil }
