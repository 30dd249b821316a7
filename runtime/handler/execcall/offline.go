package execcall

import (
	"fmt"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// Exited returns the outcome of a handler with that config whose program ends
// with code, for a flow's test.
func Exited(config api.Config, code int) error {
	s, err := api.Decode[settings](config)
	if err != nil || code == 0 || slices.Contains(s.Accept, code) {
		return err
	}
	return &api.Failure{Kind: s.kindOf(code), Err: fmt.Errorf("exit status %d", code)}
}
