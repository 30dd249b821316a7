package mqtt

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// maxText is the most bytes in a topic or a property. Paho cuts off the rest in silence.
const maxText = math.MaxUint16

// The headers that hold what a publication has beside its user properties.
const (
	topicHeader    = "mqtt_topic"
	retainedHeader = "mqtt_retained"
	responseHeader = "mqtt_response_topic"
)

// carriable says whether text may stand in a packet. A broker may hang up at a
// control character or a non-character, and Mosquitto does.
func carriable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) || r >= 0xFDD0 && unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}

// escapeMark starts a property that is in base64.
const escapeMark = "flowd-base64:"

func escape(text string) string {
	if carriable(text) && !strings.HasPrefix(text, escapeMark) {
		return text
	}
	return escapeMark + base64.StdEncoding.EncodeToString([]byte(text))
}

func unescape(text string) string {
	if encoded, marked := strings.CutPrefix(text, escapeMark); marked {
		if decoded, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return string(decoded)
		}
	}
	return text
}

func checkText(topic string) error {
	if topic == "" || len(topic) > maxText || !carriable(topic) {
		return fmt.Errorf("%.300q is not a topic, which has 1 to %d bytes of UTF-8 and no control character", topic, maxText)
	}
	return nil
}

func checkTopic(topic string) error {
	if strings.ContainsAny(topic, "+#") {
		return fmt.Errorf("the topic %.300q has a wildcard, which only a subscription may", topic)
	}
	return checkText(topic)
}

func checkFilter(filter string) error {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return fmt.Errorf("in %.300q, + must be a whole level, and # the whole of the last", filter)
		}
	}
	return checkText(filter)
}

func messageOf(p *paho.Publish) *api.Message {
	properties := p.Properties
	message := &api.Message{Body: p.Payload, CorrelationID: string(properties.CorrelationData), Redelivered: p.Duplicate()}
	headers := []api.Header{{Name: topicHeader, Value: p.Topic}}
	if p.Retain {
		headers = append(headers, api.Header{Name: retainedHeader, Value: "true"})
	}
	if properties.ContentType != "" {
		headers = append(headers, api.Header{Name: "Content-Type", Value: unescape(properties.ContentType)})
	}
	if properties.ResponseTopic != "" {
		headers = append(headers, api.Header{Name: responseHeader, Value: properties.ResponseTopic})
	}
	for _, property := range properties.User {
		if property.Key == sdk.IDHeader {
			message.ID = unescape(property.Value)
		} else {
			headers = append(headers, api.Header{Name: unescape(property.Key), Value: unescape(property.Value)})
		}
	}
	message.Headers = sdk.Distinct(headers)
	return message
}

func packetOf(settings *publishSettings, message *api.Message) (*packets.Publish, error) {
	properties := &packets.Properties{}
	if message.CorrelationID != "" {
		properties.CorrelationData = []byte(message.CorrelationID)
	}
	if settings.TTL > 0 {
		properties.MessageExpiry = new(uint32((settings.TTL + time.Second - 1) / time.Second))
	}
	problem := checkTopic(*settings.Topic)
	for _, header := range message.Headers {
		switch name := sdk.Repeated(message.Headers, header.Name); strings.ToLower(header.Name) {
		case topicHeader, retainedHeader, sdk.IDHeader:
		case "content-type":
			properties.ContentType = escape(header.Value)
		case responseHeader:
			properties.ResponseTopic, problem = header.Value, errors.Join(problem, checkTopic(header.Value))
		default:
			properties.User = append(properties.User, packets.User{Key: escape(name), Value: escape(header.Value)})
		}
	}
	properties.User = append(properties.User, packets.User{Key: sdk.IDHeader, Value: escape(message.ID)})
	longest := max(len(properties.CorrelationData), len(properties.ContentType))
	for _, property := range properties.User {
		longest = max(longest, len(property.Key), len(property.Value))
	}
	if longest > maxText {
		problem = fmt.Errorf("a header or id takes %d bytes, and MQTT allows %d", longest, maxText)
	}
	return &packets.Publish{Topic: *settings.Topic, QoS: byte(settings.QoS), Retain: settings.Retain, Payload: message.Body, Properties: properties}, problem
}
