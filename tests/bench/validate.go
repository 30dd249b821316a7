package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const listenerFlow = `queue "q%[1]d" {}
listener "l%[1]d" {
  from = queue.q%[1]d
  %[2]s
  handler "send" { to = queue.out }
}
`

// validation times flowd validate on so many listeners. It must pass them, and
// then find a mistake in one more.
func validation(listeners int) runner {
	return func(t *trial) (figures, error) {
		var flow strings.Builder
		flow.WriteString("queue \"out\" {}\n")
		for i := range listeners {
			fmt.Fprintf(&flow, listenerFlow, i, mapping)
		}
		began := time.Now()
		if err := t.validate(flow.String()); err != nil {
			return nil, err
		}
		took := time.Since(began)
		fmt.Fprintf(&flow, listenerFlow, listeners, `handler "set" { body = misspelt(body) }`)
		if err := t.validate(flow.String()); !strings.Contains(fmt.Sprint(err), "misspelt") {
			return nil, errors.Join(errors.New("it did not find the mistake in the last listener"), err)
		}
		return figures{totalTime: took.Seconds() * 1e3}, nil
	}
}

func (t *trial) validate(flow string) error {
	if err := t.write("flow.hcl", flow); err != nil {
		return err
	}
	p, err := t.start("flowd", nil, t.settings.flowd, "validate", "flow.hcl")
	if err != nil {
		return err
	}
	<-p.exited
	return p.explain(p.err)
}
