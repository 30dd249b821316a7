package loader

import (
	"slices"
	"sync"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// The steps of a test that are no model.Operation, beside mock.
const (
	stepSend    = "send"
	stepAdvance = "advance"
	stepExpect  = "expect"
)

// fieldsNamed returns the named fields of the config struct C. Only check is per message.
func fieldsNamed[C any](names ...string) (picked []api.Field) {
	all := fixed(api.FieldsOf[C](), "check")
	for _, name := range names {
		picked = append(picked, *find(name, all))
	}
	return picked
}

func blockField(name, doc string, fields []api.Field) api.Field {
	return api.Field{Name: name, Doc: doc, Type: api.Type{Kind: api.KindBlock, Fields: fields}}
}

// expectations are the kinds of expect block.
func expectations() []api.Field {
	ofMessage := func(own ...string) []api.Field {
		return fieldsNamed[model.Expectation](append(own, "count", "body", "includes", "text", "bodies", "headers", "check")...)
	}
	call := ofMessage("handler", "in", "method", "url", "settings")
	call[0].Required = true
	return []api.Field{
		blockField(model.ExpectSent, "A message that a flow has sent to a destination.", ofMessage("to", "from", "delay")),
		blockField(model.ExpectReply, "An answer to the test: an HTTP response, a frame, or the reply to a send with wants_reply.", ofMessage("from", "connection", "status")),
		blockField(model.ExpectCall, "A call of a handler, with the message that it got. For http it is the request.", call),
		blockField(model.ExpectDeadLetter, "A dead letter. One that nothing expects fails the test.", ofMessage("in", "handler", "cause", "kind", "attempts")),
		blockField(model.ExpectClosed, "A connection that a tcp source has closed.", fieldsNamed[model.Expectation]("from", "connection", "count")),
	}
}

// stepFields are the blocks that a test may repeat, in any order.
var stepFields = sync.OnceValue(func() []api.Field {
	owner, source := fieldsNamed[model.Operation]("owner"), fieldsNamed[model.Operation]("source", "connection")
	return []api.Field{
		blockField(blockMock, "From here on, answers in place of the handlers whose name or type is its label.",
			slices.Concat(api.FieldsOf[model.Mock](), api.FieldsOf[model.Answer]())),
		blockField(stepSend, "Gives the flows a message.", fixed(api.FieldsOf[model.Input]())),
		blockField(stepAdvance, "Moves the virtual clock, and runs all that comes due on the way.", fixed(api.FieldsOf[model.Advance]())),
		blockField(model.VerbFire, "Runs a trigger now.", fieldsNamed[model.Operation]("trigger")),
		blockField(model.VerbStart, "Starts an owner.", owner),
		blockField(model.VerbStop, "Stops an owner.", owner),
		blockField(model.VerbConnect, "Opens a connection, as the first send to a tcp source does too.", source),
		blockField(model.VerbDisconnect, "Closes a connection.", source),
		{Name: stepExpect, Doc: "Checks what has happened, and has not been matched by an earlier expect.", Type: api.Type{Kind: api.KindChoice, Fields: expectations()}},
	}
})

// TestSpec returns the spec of the test block.
func TestSpec() api.Spec {
	variables := blockField(blockVariables, "Values for the flows' variables, as NAME = VALUE.", nil)
	return api.Spec{
		Name: blockTest, Fields: slices.Concat(fixed(api.FieldsOf[model.Test]()), []api.Field{variables}, stepFields()),
		Doc: "A test of the flows, in a file named `*_test.hcl`, for `flowd test`. Its blocks are steps, which may repeat and run from top to bottom.",
	}
}
