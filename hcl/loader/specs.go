package loader

import (
	"encoding/json"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// schema holds the settings of the flow language's own blocks.
type schema struct {
	variable, variableNotes, daemon, broker, destination, plugin, listener, owner, handler, condition, call []api.Field
	// The loader reads these by their structure, and does not decode them.
	forEach, chain, onError, events, config []api.Field

	// An owner has these where it leaves the blocks out.
	retry   model.Retry
	backoff model.Backoff
}

// variableNotes are those of a variable's settings that are plain values.
type variableNotes struct {
	Description string `json:"description" doc:"What the variable is for. It is shown when the variable has no value."`
	Sensitive   bool   `json:"sensitive" default:"false" doc:"Whether the value is a secret, which appears in no output."`
}

type variableSettings struct {
	Type    json.RawMessage `json:"type" doc:"What the value must be, without quotes: string, number, bool, any, list(T), set(T), map(T), tuple([T, U]) or object({ name = T })."`
	Default json.RawMessage `json:"default" doc:"The value when none is given. Without it one must be given."`
	variableNotes
}

type forEachSettings struct {
	ForEach json.RawMessage `json:"for_each" flowd:"fixed" doc:"A map, or a list of strings. The block is repeated for each element, which it reads as each.key and each.value."`
}

type chainSettings struct {
	Handlers []struct{} `json:"handler" doc:"The handlers, each with its type as its label. They run from top to bottom."`
}

type onErrorSettings struct {
	OnError chainSettings `json:"on_error" doc:"Handlers for a message that has failed for good, run with error set. Unless they reach recover, the message is then a dead letter."`
}

type eventSettings struct {
	OnConnect    chainSettings `json:"on_connect" doc:"In a tcp source: handlers for a new connection, run before its first frame."`
	OnIdle       chainSettings `json:"on_idle" doc:"In a tcp source: handlers that run each time a peer has been silent for idle_timeout. The connection then stays open, unless they reach close."`
	OnDisconnect chainSettings `json:"on_disconnect" doc:"In a tcp source: handlers for a connection that has ended. body.reason says why."`
}

type configSettings struct {
	Config struct{} `json:"config" doc:"The plugin's own settings, which flowd describe lists."`
}

type conditionSettings struct {
	When bool `json:"when" flowd:"required" doc:"A per-message condition. The first case for which it is true is taken."`
}

type branchSettings struct {
	conditionSettings
	chainSettings
}

type switchSettings struct {
	Cases   []branchSettings `json:"case" flowd:"required" doc:"A branch. Cases are tried from top to bottom."`
	Default chainSettings    `json:"default" doc:"The branch for a message that fits no case. It comes last."`
}

type callSettings struct {
	Chain model.Ref `json:"chain" refs:"chain" flowd:"required,fixed" doc:"The chain block to run."`
}

func newSchema() *schema {
	return &schema{
		variable:      fixed(api.FieldsOf[variableSettings]()),
		variableNotes: api.FieldsOf[variableNotes](),
		daemon:        fixed(api.FieldsOf[model.Daemon]()),
		broker:        fixed(api.FieldsOf[model.Broker]()),
		destination:   fixed(api.FieldsOf[model.Destination]()),
		plugin:        fixed(api.FieldsOf[model.Plugin]()),
		listener:      fixed(api.FieldsOf[model.Listener](), "order_by"),
		owner:         fixed(api.FieldsOf[model.Owner]()),
		handler:       api.FieldsOf[model.Handler](),
		forEach:       api.FieldsOf[forEachSettings](),
		chain:         api.FieldsOf[chainSettings](),
		onError:       api.FieldsOf[onErrorSettings](),
		events:        api.FieldsOf[eventSettings](),
		config:        api.FieldsOf[configSettings](),
		condition:     api.FieldsOf[conditionSettings](),
		call:          api.FieldsOf[callSettings](),
		retry:         *api.Defaults[model.Retry](),
		backoff:       *api.Defaults[model.Backoff](),
	}
}

// fixed marks fields as fixed, but for those that it names.
func fixed(fields []api.Field, perMessage ...string) []api.Field {
	for i := range fields {
		fields[i].Fixed = !slices.Contains(perMessage, fields[i].Name)
	}
	return fields
}

// ownerFields returns all that a listener, source or trigger takes beside the
// settings of its type.
func (s *schema) ownerFields() []api.Field {
	return slices.Concat(s.forEach, s.owner, s.onError, s.events, s.chain)
}

// Blocks returns the specs of the top-level blocks. Those of sources and
// triggers belong to their types.
func Blocks() []api.Spec {
	s := newSchema()
	destination := slices.Concat(s.destination, s.forEach)
	return []api.Spec{
		{Name: blockVariable, Fields: s.variable, Doc: "An input of the configuration, read as `var.NAME`. " +
			"Its value comes from `--var NAME=VALUE`, else a `--var-file`, else the environment's `FLOWD_VAR_NAME`, else its default."},
		{Name: blockLocals, Doc: "Named values, read as `local.NAME`. Each setting of the block defines one. They are computed at load, in any order."},
		{Name: blockDaemon, Fields: s.daemon, Doc: "The daemon's own settings. A configuration has at most one such block."},
		{Name: blockBroker, Fields: s.broker, Doc: "The broker's settings. Without this block the broker is embedded, and opens no port."},
		{Name: model.KindQueue, Fields: destination, Doc: "A destination that gives each message to one of its consumers. Flows name it `queue.NAME`."},
		{Name: model.KindTopic, Fields: destination, Doc: "A destination that gives each message to every subscription. Flows name it `topic.NAME`."},
		{Name: blockPlugin, Fields: slices.Concat(s.plugin, s.config), Doc: "A program that adds handlers and sources. " +
			"The block's label is an alias: flows name what the plugin offers as `\"ALIAS.NAME\"`."},
		{Name: model.KindChain, Fields: s.chain, Doc: "Handlers to reuse, run by `handler \"call\" { chain = chain.NAME }`."},
		{Name: model.KindListener, Fields: s.listener, Doc: "Runs its handlers on the messages of a queue or topic. It also takes the settings of every owner."},
	}
}

// OwnerSpec returns the settings that every listener, source and trigger takes.
func OwnerSpec() api.Spec {
	return api.Spec{Name: "owner", Fields: newSchema().ownerFields(), Doc: "Every listener, source and trigger takes these settings. " +
		"Sources of type `http`, `tcp` and `udp`, whose callers wait, take no `retry`, `backoff` or `dead_letter`."}
}

// HandlerSpec returns the settings that every handler takes.
func HandlerSpec() api.Spec {
	return api.Spec{Name: blockHandler, Fields: newSchema().handler, Doc: "Every handler takes these settings, beside those of its type."}
}

// Handlers returns the handler types that the loader reads itself, switch and
// call. A catalogue need not list them.
func Handlers() []api.Component {
	return []api.Component{
		api.Describe[switchSettings](api.Spec{Name: model.HandlerSwitch,
			Doc: "Runs the handlers of the first `case` whose `when` is true, else those of `default`. The chain then goes on."}),
		api.Describe[callSettings](api.Spec{Name: model.HandlerCall,
			Doc: "Runs the handlers of a `chain` block, as if they stood in its place. Chains may call chains, but not in a cycle."}),
	}
}
