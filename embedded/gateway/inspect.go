package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/bridge"
)

const readOnly = "flowd lets NATS clients inspect its streams, but not change or consume them"

// inquiry is a request of the JetStream API that changes nothing.
type inquiry struct {
	// pattern is its subject. The wildcards are a stream, and then a consumer.
	pattern string
	// kind is the type of its answer.
	kind   string
	answer func(*connection, *question) (any, error)
}

var inquiries = []inquiry{
	{server.JSApiAccountInfo, server.JSApiAccountInfoResponseType, (*connection).account},
	{server.JSApiStreams, server.JSApiStreamNamesResponseType, (*connection).streamNames},
	{server.JSApiStreamList, server.JSApiStreamListResponseType, (*connection).streamList},
	{server.JSApiStreamInfo, server.JSApiStreamInfoResponseType, (*connection).streamInfo},
	{server.JSApiMsgGet, server.JSApiMsgGetResponseType, (*connection).message},
	{server.JSApiConsumers, server.JSApiConsumerNamesResponseType, (*connection).consumerNames},
	{server.JSApiConsumerList, server.JSApiConsumerListResponseType, (*connection).consumerList},
	{server.JSApiConsumerInfo, server.JSApiConsumerInfoResponseType, (*connection).consumerInfo},
}

// question is an inquiry as a client has put it, with what the daemon holds.
type question struct {
	server.JSApiMsgGetRequest
	Offset int `json:"offset"`
	// Subject picks streams, and SubjectsFilter asks for a count by subject.
	Subject        string `json:"subject"`
	SubjectsFilter string `json:"subjects_filter"`

	typed    server.ApiResponse
	streams  []bridge.Stream
	stream   *bridge.Stream
	consumer *bridge.Consumer
}

// nameOf spells a destination or a consumer without dots, as JetStream must.
func nameOf[Name ~string](name Name) string { return strings.ReplaceAll(string(name), ".", ":") }

// inspect answers a request of the JetStream API from flowd's own view. The
// store's streams hold packs of records, which would mean nothing to a client.
func (c *connection) inspect(op *operation) {
	i := slices.IndexFunc(inquiries, func(known inquiry) bool { return matches(known.pattern, op.subject) })
	if i < 0 {
		// A client would take any answer to a pull, but a status, for a message.
		pull := strings.HasPrefix(op.subject, "$JS.API.CONSUMER.MSG.NEXT.")
		if !pull || !c.settings.Headers || !c.answer(op, []byte(headerVersion+" 409 "+readOnly+"\r\n\r\n"), nil) {
			c.fail(op, api.Reject(errors.New(readOnly)))
		}
		return
	}
	q := &question{typed: server.ApiResponse{Type: inquiries[i].kind}}
	var answer any
	err := c.understand(q, inquiries[i].pattern, op)
	if err == nil {
		answer, err = inquiries[i].answer(c, q)
	}
	if err != nil {
		var known bool
		if q.typed.Error, known = errors.AsType[*server.ApiError](err); !known {
			q.typed.Error = server.NewJSStreamGeneralError(err)
		}
		answer = q.typed
	}
	body, err := json.Marshal(answer)
	if err != nil {
		c.fail(op, err)
		return
	}
	c.answer(op, nil, body)
}

// understand fills in q from the request, and finds what its subject names.
func (c *connection) understand(q *question, pattern string, op *operation) (err error) {
	const maxRequest = 4 << 10
	if len(op.body) > maxRequest {
		return badRequest("the request is longer than %d bytes", maxRequest)
	} else if len(bytes.TrimSpace(op.body)) > 0 {
		if err := json.Unmarshal(op.body, q); err != nil {
			return server.NewJSInvalidJSONError(err)
		}
	}
	if q.streams, err = c.daemon.Streams(c.open); err != nil {
		return err
	}
	tokens := strings.Split(op.subject, ".")
	names := tokens[len(tokens)-strings.Count(pattern, "*"):]
	if len(names) > 0 {
		i := slices.IndexFunc(q.streams, func(s bridge.Stream) bool { return nameOf(s.Ref) == names[0] })
		if i < 0 {
			return server.NewJSStreamNotFoundError()
		}
		q.stream = &q.streams[i]
	}
	if len(names) > 1 {
		i := slices.IndexFunc(q.stream.Consumers, func(c bridge.Consumer) bool { return nameOf(c.Name) == names[1] })
		if i < 0 {
			return server.NewJSConsumerNotFoundError()
		}
		q.consumer = &q.stream.Consumers[i]
	}
	return nil
}

func badRequest(format string, args ...any) error {
	return &server.ApiError{Code: 400, ErrCode: uint16(codeBadRequest), Description: fmt.Sprintf(format, args...)}
}

// pageSize is the most items in one answer.
const pageSize = 256

// page returns the items from the question's offset on, each in its form.
func page[Item, Form any](q *question, items []Item, form func(*Item) Form) (server.ApiPaged, []Form) {
	paged := server.ApiPaged{Total: len(items), Offset: min(max(q.Offset, 0), len(items)), Limit: pageSize}
	forms := []Form{}
	for i := paged.Offset; i < min(paged.Offset+paged.Limit, len(items)); i++ {
		forms = append(forms, form(&items[i]))
	}
	return paged, forms
}

func (c *connection) account(q *question) (any, error) {
	stats := &server.JetStreamAccountStats{API: server.JetStreamAPIStats{Level: server.JSApiLevel}}
	stats.Limits = server.JetStreamAccountLimits{
		MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: -1, MaxAckPending: -1, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}
	for _, stream := range q.streams {
		if stats.Streams, stats.Consumers = stats.Streams+1, stats.Consumers+len(stream.Consumers); stream.Persistent {
			stats.Store += uint64(stream.Bytes)
		} else {
			stats.Memory += uint64(stream.Bytes)
		}
	}
	return server.JSApiAccountInfoResponse{ApiResponse: q.typed, JetStreamAccountStats: stats}, nil
}

func (q *question) chosenStreams() []bridge.Stream {
	return slices.DeleteFunc(q.streams, func(s bridge.Stream) bool { return q.Subject != "" && !matches(q.Subject, string(s.Ref)) })
}

func (c *connection) streamNames(q *question) (any, error) {
	paged, names := page(q, q.chosenStreams(), func(s *bridge.Stream) string { return nameOf(s.Ref) })
	return server.JSApiStreamNamesResponse{ApiResponse: q.typed, ApiPaged: paged, Streams: names}, nil
}

func (c *connection) streamList(q *question) (any, error) {
	paged, infos := page(q, q.chosenStreams(), c.describeStream)
	return server.JSApiStreamListResponse{ApiResponse: q.typed, ApiPaged: paged, Streams: infos}, nil
}

func (c *connection) streamInfo(q *question) (any, error) {
	answer := server.JSApiStreamInfoResponse{ApiResponse: q.typed, StreamInfo: c.describeStream(q.stream)}
	if subject := string(q.stream.Ref); q.stream.Depth > 0 && matches(q.SubjectsFilter, subject) {
		if answer.Total, answer.Limit, answer.Offset = 1, server.JSMaxSubjectDetails, q.Offset; q.Offset <= 0 {
			answer.State.Subjects = map[string]uint64{subject: answer.State.Msgs}
		}
	}
	return answer, nil
}

func (c *connection) consumerNames(q *question) (any, error) {
	paged, names := page(q, q.stream.Consumers, func(consumer *bridge.Consumer) string { return nameOf(consumer.Name) })
	return server.JSApiConsumerNamesResponse{ApiResponse: q.typed, ApiPaged: paged, Consumers: names}, nil
}

func (c *connection) consumerList(q *question) (any, error) {
	paged, infos := page(q, q.stream.Consumers, q.describeConsumer)
	return server.JSApiConsumerListResponse{ApiResponse: q.typed, ApiPaged: paged, Consumers: infos}, nil
}

func (c *connection) consumerInfo(q *question) (any, error) {
	return server.JSApiConsumerInfoResponse{ApiResponse: q.typed, ConsumerInfo: q.describeConsumer(q.consumer)}, nil
}

func (c *connection) describeStream(s *bridge.Stream) *server.StreamInfo {
	info := &server.StreamInfo{
		Created: s.Started.UTC(), TimeStamp: time.Now().UTC(),
		Config: server.StreamConfig{
			Name: nameOf(s.Ref), Subjects: []string{string(s.Ref)}, Description: "The unfinished messages of " + string(s.Ref),
			Retention: server.WorkQueuePolicy, Storage: server.MemoryStorage, Discard: server.DiscardNew, Replicas: 1,
			MaxMsgs: orUnlimited(s.MaxMessages), MaxBytes: orUnlimited(int64(s.MaxBytes)), MaxAge: s.TTL, Duplicates: s.DedupeWindow,
			MaxMsgSize: int32(c.options.MaxMessageSize), MaxConsumers: -1, MaxMsgsPer: -1, DenyDelete: true, DenyPurge: true,
			Metadata: map[string]string{"delayed": fmt.Sprint(s.Delayed), "dead_letters": fmt.Sprint(s.DeadLetters), "sent": fmt.Sprint(s.Sent)},
		},
		State: server.StreamState{Msgs: uint64(s.Depth), Bytes: uint64(s.Bytes), LastSeq: uint64(s.Depth), Consumers: len(s.Consumers)},
	}
	if s.Ref.Kind() == "topic" {
		info.Config.Retention = server.InterestPolicy
	}
	if s.Persistent {
		info.Config.Storage = server.FileStorage
	}
	if s.Depth > 0 {
		oldest, _ := c.daemon.Oldest(c.open, s) // Its subscription may just have ended.
		info.State.FirstSeq, info.State.FirstTime, info.State.NumSubjects = 1, oldest.UTC(), 1
	}
	return info
}

func orUnlimited(limit int64) int64 {
	if limit == 0 {
		return -1
	}
	return limit
}

func (q *question) describeConsumer(consumer *bridge.Consumer) *server.ConsumerInfo {
	name := nameOf(consumer.Name)
	config := &server.ConsumerConfig{
		Name: name, AckPolicy: server.AckExplicit, MaxDeliver: -1,
		Metadata: map[string]string{"processed": fmt.Sprint(consumer.Processed), "dead_letters": fmt.Sprint(consumer.DeadLetters)},
	}
	if consumer.Durable {
		config.Durable = name
	}
	if consumer.Selector != "" {
		config.Metadata["selector"] = consumer.Selector
	}
	for listener, state := range consumer.States {
		config.Metadata[string(listener)] = state
	}
	return &server.ConsumerInfo{
		Stream: nameOf(q.stream.Ref), Name: name, Config: config, Created: q.stream.Started.UTC(), TimeStamp: time.Now().UTC(),
		NumPending: uint64(consumer.Ready), NumAckPending: int(consumer.Held), NumRedelivered: int(consumer.Retrying),
	}
}
