package wire

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

func (m *Message) setBody(text string) { m.Body = &text }

// Decode is json.Unmarshal. A message's body is most of its text, so gjson reads
// that, which is several times as fast.
func Decode(text string, into any) error {
	if message, ok := into.(interface{ setBody(string) }); ok {
		if body := gjson.Get(text, "body"); body.Type == gjson.String {
			text = text[:body.Index] + "null" + text[body.Index+len(body.Raw):]
			// A body with no escape is part of the text, which it must not keep alive.
			defer message.setBody(strings.Clone(body.Str))
		}
	}
	return json.Unmarshal([]byte(text), into)
}

// DecodeReceived reads the answer to a receive.
func DecodeReceived(text string) (messages []Delivery, err error) {
	list := gjson.Get(text, "messages")
	if !list.IsArray() || !strings.HasSuffix(strings.TrimSpace(text), "]}") {
		return nil, errors.New("it is no list of messages")
	}
	messages = []Delivery{}
	for _, item := range list.ForEach {
		messages = append(messages, Delivery{})
		if err := Decode(item.Raw, &messages[len(messages)-1]); err != nil {
			return nil, err
		}
	}
	return messages, nil
}
