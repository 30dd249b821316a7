package wire

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
)

func FuzzDecodeReceived(f *testing.F) {
	for _, body := range []string{"", "plain", `{"body":"\"]}"}`, "\x00\b\u2028👍\\u1234<", "\xff"} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		sent := NewDelivery(control.Delivery{Receipt: "r", Message: api.Message{ID: "7", Body: body, Headers: api.Headers{{Name: "body", Value: "other"}}}})
		text, _ := json.Marshal(Received{Messages: []Delivery{sent, sent}})
		if got, err := DecodeReceived(string(text)); err != nil || !reflect.DeepEqual(got, []Delivery{sent, sent}) {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
		if _, err := DecodeReceived(string(text[:len(text)-2])); err == nil {
			t.Errorf("%s passed without its end", text)
		}
		_, _ = DecodeReceived(string(body)) // It must not panic.
	})
}
