package destination

import "github.com/flowd/flowd/runtime/tap"

// show lets taps see the sends that are stored.
func show(watchers tap.Watchers, parcels []Parcel) {
	for _, parcel := range parcels {
		for _, send := range parcel.Sends {
			if send.To == nil || send.Repeat || !watchers.Watch(send.To.Ref) {
				continue
			}
			message := send.Record.Message()
			message.Destination = string(send.To.Ref)
			if trace := watchers.Pick(send.To.Ref, &message); trace != nil {
				trace.End("", "", nil)
			}
		}
	}
}
