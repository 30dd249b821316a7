// Package model is the checked definition of a configuration: what a loader
// produces and the engine runs. The settings of each block are declared here,
// once, as config structs (see api.FieldsOf).
package model

import (
	"fmt"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
)

// Definition is a whole configuration. Every reference in it resolves, and
// its slices are sorted by name.
type Definition struct {
	Daemon       Daemon
	Broker       Broker
	Destinations []*Destination
	Plugins      []*Plugin
	Owners       []*Owner
	// Secrets are the values that must appear in no output.
	Secrets []string
	// Authorities has the digest of each file that a ca_file names, by its path
	// as JSON. Unlike certificates, these are read only once.
	Authorities map[string]Digest
	// Blank says of each flow file and var-file whether it has only white space.
	Blank map[string]bool
	// Tests are read only for flowd test, and keep their order.
	Tests []*Test
}

// The kinds of block that a Ref can name.
const (
	KindQueue    = "queue"
	KindTopic    = "topic"
	KindListener = "listener"
	KindSource   = "source"
	KindTrigger  = "trigger"
	KindChain    = "chain"
)

// MaxNameLength is the most bytes in a block's name, with its for_each key.
const MaxNameLength = 120

// Ref names a block as the command line does: "queue.orders", or
// "queue.orders.acme" for an instance of for_each. A name or key is made of
// ASCII letters, digits, '_' and '-'.
type Ref string

// NewRef returns the reference to the block of this kind and name.
func NewRef(kind, name string) Ref { return Ref(kind + "." + name) }

// Kind returns what stands before the first dot.
func (r Ref) Kind() string {
	kind, _, _ := strings.Cut(string(r), ".")
	return kind
}

// Name returns what follows the first dot.
func (r Ref) Name() string {
	_, name, _ := strings.Cut(string(r), ".")
	return name
}

// Position is a place in a flow file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Daemon is the flowd block.
type Daemon struct {
	DataDir         string            `json:"data_dir" default:"flowd-data" flowd:"path" doc:"The folder that holds messages and state. The default is in the working directory."`
	API             string            `json:"api" default:"127.0.0.1:7070" doc:"The address of the HTTP API. Any but a loopback address needs api_token."`
	APIToken        string            `json:"api_token" flowd:"secret" doc:"The bearer token that API requests must carry."`
	APITLS          *tlsconfig.Server `json:"api_tls" doc:"Makes the API answer over TLS alone."`
	Probes          string            `json:"probes" doc:"A second address, with only /healthz, /readyz and /metrics. It needs no token, and has no TLS."`
	ShutdownTimeout time.Duration     `json:"shutdown_timeout" default:"25s" min:"1ms" doc:"How long a stop waits for work in flight before it cancels it."`
	Drain           bool              `json:"drain" default:"false" doc:"Whether a stop first lets the listeners empty their queues, for up to four fifths of shutdown_timeout."`
	MaxMessageSize  api.Size          `json:"max_message_size" default:"8MiB" min:"1" max:"31MiB" doc:"The largest payload. A larger one is refused."`
	LogLevel        string            `json:"log_level" default:"info" enum:"debug,info,warn,error" doc:"The least level that is logged."`
	LogFormat       string            `json:"log_format" default:"text" enum:"text,json" doc:"How log lines are written to standard error."`
	Metrics         bool              `json:"metrics" default:"true" doc:"Whether to time handlers, and to answer /metrics."`
	Tracing         *Tracing          `json:"tracing" doc:"Records OpenTelemetry traces, and sends them to a collector."`
}

// Destination is a queue or topic block.
type Destination struct {
	Ref Ref      `json:"-"`
	Pos Position `json:"-"`

	Persistent   bool          `json:"persistent" default:"true" doc:"Whether messages are kept on disk. If not, they are lost when flowd stops."`
	MaxMessages  int64         `json:"max_messages" min:"1" doc:"The most unfinished messages. When it is reached senders are refused or wait."`
	MaxBytes     api.Size      `json:"max_bytes" min:"1" doc:"The most bytes of unfinished payloads. When it is reached senders are refused or wait."`
	TTL          time.Duration `json:"ttl" min:"1ms" doc:"How long a message may wait before it becomes a dead letter, unless its sender gave a ttl."`
	DedupeWindow time.Duration `json:"dedupe_window" default:"1h" doc:"How long an id given by a sender is remembered, to drop repeats."`
	Priorities   bool          `json:"priorities" default:"false" doc:"Whether messages of higher priority, from 0 to 9, are delivered first."`
}

// Plugin is a plugin block.
type Plugin struct {
	Name string   `json:"-"`
	Pos  Position `json:"-"`
	// Dir is the absolute folder of the flow file that declares the plugin.
	Dir string `json:"-"`
	// Config is the plugin's own config block.
	Config api.Config `json:"-"`

	Command   []string          `json:"command" doc:"The program and its arguments. The default is flowd-plugin-NAME. It is looked for beside the flow file, beside flowd, then on PATH."`
	Env       map[string]string `json:"env" doc:"The plugin's environment. It inherits none of flowd's."`
	SHA256    string            `json:"sha256" doc:"The program's checksum in hex, checked at each launch."`
	Instances int               `json:"instances" default:"1" min:"1" max:"64" doc:"How many processes share the calls."`
}
