package mqtt

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/flowd/flowd/plugins/api"
)

// firstFailure is the lowest reason code that is not a success.
const firstFailure = 0x80

// refusal is a reason code from the broker. A code means the same in every packet.
type refusal struct {
	what string
	code byte
}

func (r *refusal) Error() string {
	reason := cmp.Or((&packets.Disconnect{ReasonCode: r.code}).Reason(), (&packets.Connack{ReasonCode: r.code}).Reason())
	name, _, _ := strings.Cut(reason, " - ") // The rest is the standard's explanation.
	return fmt.Sprintf("%s: %s (0x%02X)", r.what, name, r.code)
}

// failure gives the refusal of a publication its kind.
func (r *refusal) failure() error {
	switch r.code {
	case packets.DisconnectMalformedPacket, packets.DisconnectTopicNameInvalid, packets.DisconnectPacketTooLarge, packets.DisconnectPayloadFormatInvalid:
		return api.Reject(r)
	case packets.DisconnectUnspecifiedError, packets.DisconnectImplementationSpecificError:
		return r
	case packets.DisconnectNotAuthorized, packets.DisconnectProtocolError:
		return api.Ambiguity(r)
	}
	return api.Unavailability(r, 0)
}
