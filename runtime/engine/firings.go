package engine

import "time"

// firingsShown is how many of a trigger's next firings the status has.
const firingsShown = 3

// nextFirings returns when a running trigger is going to fire.
func (i *intake) nextFirings() (firings []time.Time) {
	timed := i.timed.Load()
	for at := i.owner.engine.options.Wheel.Now(); timed != nil && len(firings) < firingsShown; {
		if at = (*timed).Next(at); at.IsZero() {
			break
		}
		firings = append(firings, at)
	}
	return firings
}
