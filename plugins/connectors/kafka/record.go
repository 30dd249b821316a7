package kafka

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// The headers that hold what a record has beside its own.
const (
	topicHeader       = "kafka_topic"
	partitionHeader   = "kafka_partition"
	offsetHeader      = "kafka_offset"
	keyHeader         = "kafka_key"
	tombstoneHeader   = "kafka_tombstone"
	correlationHeader = "flowd_correlation_id"
)

var brokerAddress = regexp.MustCompile(`^([^\s,/:\[\]]+|\[[^\s\]]+\])(:\d{1,5})?$`)

func checkTopic(name string) error {
	const longest = 249
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if name == "" || name == "." || name == ".." || len(name) > longest || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("%.300q is not a topic's name, which has 1 to %d ASCII letters, digits, dots, underscores and hyphens", name, longest)
	}
	return nil
}

func messageOf(record *kgo.Record) *api.Message {
	partition, offset := strconv.Itoa(int(record.Partition)), strconv.FormatInt(record.Offset, 10)
	message := &api.Message{ID: record.Topic + "/" + partition + "/" + offset, Body: record.Value}
	if record.Timestamp.UnixMilli() > 0 { // A record with no time has -1.
		message.Timestamp = record.Timestamp
	}
	headers := append(make([]api.Header, 0, 4+len(record.Headers)),
		api.Header{Name: topicHeader, Value: record.Topic}, api.Header{Name: partitionHeader, Value: partition}, api.Header{Name: offsetHeader, Value: offset})
	if record.Key != nil {
		headers = append(headers, api.Header{Name: keyHeader, Value: string(record.Key)})
	}
	if record.Value == nil {
		headers = append(headers, api.Header{Name: tombstoneHeader, Value: "true"})
	}
	for _, header := range record.Headers {
		if header.Key == correlationHeader {
			message.CorrelationID = string(header.Value)
		} else {
			headers = append(headers, api.Header{Name: header.Key, Value: string(header.Value)})
		}
	}
	message.Headers = sdk.Distinct(headers)
	return message
}

// fill leaves the record's time to be the present: Kafka deletes by it, and
// might delete a message that had waited long as soon as it came.
func fill(record *kgo.Record, settings *produceSettings, message *api.Message) {
	record.Topic, record.Value = *settings.Topic, message.Body
	if record.Value == nil {
		record.Value = []byte{}
	}
	record.Headers = make([]kgo.RecordHeader, 0, len(message.Headers)+1)
	add := func(name, value string) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	for _, header := range message.Headers {
		switch name := sdk.Repeated(message.Headers, header.Name); strings.ToLower(name) {
		case topicHeader, partitionHeader, offsetHeader, sdk.IDHeader:
		case keyHeader:
			if record.Key == nil {
				record.Key = []byte(header.Value)
			}
		case tombstoneHeader:
			if header.Value == "true" && len(message.Body) == 0 {
				record.Value = nil
			}
		default:
			add(name, header.Value)
		}
	}
	add(sdk.IDHeader, message.ID)
	if message.CorrelationID != "" {
		add(correlationHeader, message.CorrelationID)
	}
	if settings.Key != nil {
		record.Key = []byte(*settings.Key)
	}
}
