package model

import (
	"encoding/json"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// Test is a test block.
type Test struct {
	Name string   `json:"-"`
	Pos  Position `json:"-"`
	// Steps start with the mocks at the top level of the test's file.
	Steps []Step `json:"-"`

	StartAt time.Time `json:"start_at" default:"2030-01-01T00:00:00Z" doc:"What the virtual clock shows when the test begins."`
}

// Step is one block of a test.
type Step struct {
	Pos Position
	// Action is a *Mock, *Input, *Advance, *Operation or *Expectation.
	Action any
}

// Mock is a mock block. It answers in place of the handlers that it names.
type Mock struct {
	Handler string `json:"-"`
	// Condition is nil if it answers every message.
	Condition Expr `json:"-"`
	// Answer holds an Answer's settings, and Args those that are per message.
	Answer api.Config `json:"-"`
	Args   []Expr     `json:"-"`

	In    Ref  `json:"in" refs:"listener,source,trigger" flowd:"fixed" doc:"Mocks the handler only in this owner."`
	When  bool `json:"when" default:"true" doc:"Answers only the messages for which this is true."`
	Times int  `json:"times" min:"1" flowd:"fixed" doc:"Answers only this many calls. Such mocks go first, in their order. Of the others, the latest answers."`
}

// Answer is what a mock does with a call.
type Answer struct {
	Status      int               `json:"status" min:"0" max:"599" excludes:"fail,reject,unavailable" doc:"The status of an http handler's response (200), or an exec handler's exit code (0)."`
	Body        json.RawMessage   `json:"body" excludes:"text,fail,reject,unavailable" doc:"The payload that comes back, as JSON."`
	Text        *string           `json:"text" excludes:"fail,reject,unavailable" doc:"The payload that comes back, as it is."`
	Headers     map[string]string `json:"headers" doc:"The headers that come back."`
	Delay       time.Duration     `json:"delay" doc:"How long the answer takes on the virtual clock. Past the handler's timeout it is a time-out."`
	Fail        *string           `json:"fail" excludes:"reject,unavailable" doc:"Fails with this cause, which spends an attempt."`
	Reject      *string           `json:"reject" excludes:"unavailable" doc:"Rejects the message with this cause, which makes a dead letter at once."`
	Unavailable *string           `json:"unavailable" doc:"Fails with this cause as a dependency that is away does, which spends no attempt."`
}

// Input is a send block. Its Text and Raw may hold any bytes.
type Input struct {
	To      Ref               `json:"to" refs:"queue,topic,source,trigger" flowd:"required" doc:"The destination, source or deadline trigger that gets the message."`
	Body    json.RawMessage   `json:"body" doc:"The payload, as JSON."`
	Text    *string           `json:"text" excludes:"body" doc:"The payload, as it is. For a file or stdin source it is the whole input, which the codec cuts up."`
	Raw     *string           `json:"raw" excludes:"body,text" doc:"For a tcp or udp source: bytes as they arrive, where body and text are framed by its codec."`
	Headers map[string]string `json:"headers" doc:"The message's headers."`
	ID      string            `json:"id" doc:"The message's id."`

	Priority      *int          `json:"priority" min:"0" max:"9" doc:"For a destination: the priority."`
	Delay         time.Duration `json:"delay" doc:"For a destination: how long until it is delivered."`
	TTL           time.Duration `json:"ttl" min:"1ms" doc:"For a destination: how long it may wait."`
	CorrelationID string        `json:"correlation_id" doc:"For a destination: the id that a reply will carry."`
	ReplyTo       Ref           `json:"reply_to" refs:"queue,topic" doc:"For a destination: where replies go."`
	WantsReply    bool          `json:"wants_reply" excludes:"reply_to" doc:"For a destination: the test takes the reply, as the request handler would."`

	Method       string `json:"method" doc:"For an http source: the method. The default is the first that it takes."`
	Path         string `json:"path" doc:"For an http source: the path, with any query. The default is the source's."`
	Authenticate bool   `json:"authenticate" default:"true" doc:"For an http source: adds the credentials of its auth block, unless headers has some."`
	File         string `json:"file" default:"input" doc:"For a file source: the name that msg.file gives."`
	Connection   string `json:"connection" doc:"For a tcp source: a name that tells one client from another."`
}

// Advance is an advance block. One field is set.
type Advance struct {
	By time.Duration `json:"by" min:"1ms" doc:"How far the clock moves."`
	To time.Time     `json:"to" excludes:"by" doc:"The time to which the clock moves."`
}

// The verbs of an Operation, named as their blocks are.
const (
	VerbFire       = "fire"
	VerbStart      = "start"
	VerbStop       = "stop"
	VerbConnect    = "connect"
	VerbDisconnect = "disconnect"
)

// Operation is a step that does something to an owner.
type Operation struct {
	Verb string `json:"-"`

	Trigger    Ref    `json:"trigger" refs:"trigger" flowd:"required" doc:"The cron or timer trigger."`
	Owner      Ref    `json:"owner" refs:"listener,source,trigger" flowd:"required" doc:"The listener, source or trigger."`
	Source     Ref    `json:"source" refs:"source" flowd:"required" doc:"The tcp source."`
	Connection string `json:"connection" doc:"A name that tells one client from another."`
}

// What a test can expect, named as the labels of expect are.
const (
	ExpectSent       = "sent"
	ExpectReply      = "reply"
	ExpectCall       = "call"
	ExpectDeadLetter = "dead_letter"
	ExpectClosed     = "closed"
)

// Expectation is an expect block. A setting that is not given matches anything.
type Expectation struct {
	Kind string `json:"-"`
	// Condition is check's compiled form, or nil, and CheckText its source.
	Condition Expr   `json:"-"`
	CheckText string `json:"-"`

	To         Ref     `json:"to" refs:"queue,topic" doc:"The destination that it was sent to."`
	From       Ref     `json:"from" refs:"listener,source,trigger" doc:"The owner that it came from."`
	In         Ref     `json:"in" refs:"listener,source,trigger,queue,topic" doc:"The owner in which it happened, or the destination in which it expired."`
	Handler    string  `json:"handler" doc:"The handler's name, or its type."`
	Connection *string `json:"connection" doc:"The tcp client's name."`

	Count    int                `json:"count" default:"1" min:"0" doc:"Exactly how many match. 0 says that none does."`
	Body     json.RawMessage    `json:"body" doc:"The whole payload, as JSON. The order of keys and the spelling of numbers do not count."`
	Includes json.RawMessage    `json:"includes" excludes:"body" doc:"Like body, but the payload's objects may have more keys."`
	Text     *string            `json:"text" excludes:"body,includes" doc:"The whole payload, byte for byte."`
	Bodies   []json.RawMessage  `json:"bodies" excludes:"body,includes,text,count" doc:"The payloads of all that match, in their order. A string stands for one that is not JSON."`
	Headers  map[string]*string `json:"headers" doc:"Headers that it has, among others. One that is null must be absent."`
	Check    bool               `json:"check" doc:"An expression over the message, which must be true."`

	Delay       *time.Duration             `json:"delay" doc:"How long after the send it is to be delivered."`
	Status      int                        `json:"status" min:"100" max:"599" doc:"The HTTP status."`
	Method      string                     `json:"method" doc:"An http handler's method."`
	URL         string                     `json:"url" doc:"An http handler's whole URL, as it was sent."`
	Settings    map[string]json.RawMessage `json:"settings" doc:"Some of the handler's settings as they were for this message, such as a file handler's path."`
	Cause       string                     `json:"cause" doc:"A part of the cause."`
	FailureKind string                     `json:"kind" enum:"rejected,failed,expired" doc:"The kind of failure."`
	Attempts    int                        `json:"attempts" min:"1" doc:"How many attempts were made."`
}

// Named says whether a test that speaks of the handler name means h.
func (h *Handler) Named(name string) bool { return name == h.Name || name == h.Type }
