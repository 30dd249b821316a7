package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
	"github.com/flowd/flowd/plugins/sdk"
)

// The test binary is also the programs under test. Its first argument says which.
func playRole(role string) {
	switch role {
	case "plugin":
		sdk.Serve(fixture())
	case "miscounter":
		plugin.Serve(&plugin.ServeConfig{
			HandshakeConfig: protocol.Handshake(), GRPCServer: plugin.DefaultGRPCServer, Logger: hclog.NewNullLogger(),
			Plugins: plugin.PluginSet{protocol.PluginName: &miscounter{}},
		})
	case "daemon":
		playDaemon()
	case "print":
		fmt.Println(os.Args[2])
		time.Sleep(time.Minute)
	case "sleep":
		time.Sleep(time.Minute)
	case "fail":
		fmt.Fprintln(os.Stderr, "no such option")
		os.Exit(2)
	}
}

// playDaemon prints the ids of a plugin and its child, then waits to be killed.
func playDaemon() {
	ctx := context.Background()
	p, err := Launch(ctx, Options{Name: "fixture", Command: os.Args[2:]})
	if err != nil {
		panic(err)
	}
	h, err := p.Offer().Handlers[0].New(ctx, api.Env{}, api.Config{})
	if err != nil {
		panic(err)
	}
	calls := callsOf("spawn")
	h.Handle(ctx, calls)
	fmt.Println(p.Status().PIDs[0], string(calls[0].Message.Body))
	time.Sleep(time.Minute)
}

type fixtureConfig struct {
	Greeting string `json:"greeting" default:"hello" doc:"What to say."`
}

func (c *fixtureConfig) Check() error {
	if c.Greeting == "" {
		return api.Invalid("greeting", "say something")
	}
	return nil
}

type obeySettings struct {
	Text   *string         `json:"text" doc:"Any text."`
	Number int64           `json:"number" default:"7" doc:"Any number."`
	Value  json.RawMessage `json:"value" doc:"Any value."`
	Refuse bool            `json:"refuse" flowd:"fixed" doc:"Fails the start."`
	Closed string          `json:"closed" flowd:"fixed" doc:"A file to make on closing."`
}

func (s *obeySettings) Check() error {
	if s.Number == 13 {
		return errors.Join(api.Invalid("number", "unlucky"), errors.New("and more"))
	}
	return nil
}

// obeyer does what a message's body says.
type obeyer struct {
	config *sdk.Config[fixtureConfig]
	env    api.Env
	closed string
}

func (o *obeyer) Close() error {
	if o.closed == "" {
		return nil
	}
	return os.WriteFile(o.closed, nil, 0o600)
}

func (o *obeyer) ProcessReply(_ context.Context, _ *obeySettings, reply *api.Message) error {
	reply.Body = append([]byte("reply "), reply.Body...)
	return nil
}

func (o *obeyer) Process(ctx context.Context, s *obeySettings, m *api.Message) error {
	order, argument, _ := strings.Cut(string(m.Body), " ")
	switch order {
	case "reject":
		return api.Reject(errors.New("bad \xff"))
	case "fail":
		return errors.New("failed")
	case "no-cause":
		return api.Reject(nil)
	case "nil-pointer":
		return (*os.PathError)(nil)
	case "away":
		return api.Unavailability(errors.New("away"), 3*time.Second)
	case "drop":
		return api.ErrDrop
	case "panic":
		panic("boom")
	case "crash":
		go panic("boom")
		select {}
	case "exit":
		os.Exit(3)
	case "exit-unless": // Dies until the file has the given number of bytes.
		path, count, _ := strings.Cut(argument, " ")
		if seen, _ := os.ReadFile(path); strconv.Itoa(len(seen)) != count {
			_ = os.WriteFile(path, append(seen, 'x'), 0o600)
			os.Exit(3)
		}
	case "hang":
		time.Sleep(time.Minute)
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		time.Sleep(time.Minute)
	case "wait":
		o.env.Log.Info("waiting")
		<-ctx.Done()
		return ctx.Err()
	case "flood":
		for range 200 {
			fmt.Print(strings.Repeat("flood\n", 1000))
		}
		fmt.Println(strings.Repeat("x", 1<<20))
	case "log":
		o.env.Log.Warn("careful", "count", 3)
		fmt.Println("printed")
	case "spawn":
		cmd := exec.Command(os.Args[0], "sleep")
		cmd.Stdout, cmd.Stderr = os.NewFile(1, ""), os.NewFile(2, "")
		if err := cmd.Start(); err != nil {
			return err
		}
		m.Body = fmt.Append(nil, cmd.Process.Pid)
	case "grow":
		size, _ := strconv.Atoi(argument)
		m.Body = bytes.Repeat([]byte("x"), size)
	case "scribble":
		m.Body[0] = 'S'
	case "pid":
		m.Body = fmt.Append(nil, os.Getpid())
	case "env":
		m.Body = []byte(os.Getenv(argument))
	case "greet":
		m.Body = []byte(o.config.Get().Greeting + " " + o.env.Owner)
	case "trace":
		m.Body = []byte(sdk.TraceContext(m)["traceparent"])
	case "settings":
		text := "none"
		if s.Text != nil {
			text = *s.Text
		}
		m.Body = fmt.Appendf(nil, "%s %d %s", text, s.Number, s.Value)
	}
	return nil
}

type countSettings struct {
	To   int    `json:"to" default:"3" doc:"The last number."`
	Size int    `json:"size" doc:"The size of each body."`
	Then string `json:"then" default:"end" enum:"end,fail,exit,hang" doc:"What to do afterwards."`
}

// count emits numbers from where it left off, in one call.
func count(ctx context.Context, _ api.Env, s *countSettings, inlet api.Inlet) error {
	position, err := inlet.Load(ctx)
	if err != nil {
		return err
	}
	if position == nil {
		if err := inlet.Reject(ctx, &api.Message{ID: "0", Body: []byte("zero")}, errors.New("unreadable")); err != nil {
			return err
		}
	}
	done, _ := strconv.Atoi(string(position))
	var messages []*api.Message
	for n := done + 1; n <= s.To; n++ {
		messages = append(messages, &api.Message{ID: strconv.Itoa(n), Body: make([]byte, s.Size)})
	}
	safe, err := inlet.Emit(ctx, messages)
	if err = errors.Join(err, inlet.Save(ctx, fmt.Append(nil, done+safe))); err != nil {
		return err
	}
	switch s.Then {
	case "fail":
		return api.Unavailability(errors.New("away"), time.Second)
	case "exit":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Minute)
	}
	return nil
}

func fixture() sdk.Plugin {
	config := new(sdk.Config[fixtureConfig])
	return sdk.Plugin{
		Config: config,
		Handlers: []api.HandlerType{
			api.HandlerOf(api.Spec{Name: "obey", Doc: "Obeys.", Pure: true}, func(_ context.Context, env api.Env, s *obeySettings) (*obeyer, error) {
				if s.Refuse {
					return nil, api.Invalid("refuse", "refused")
				}
				return &obeyer{config: config, env: env, closed: s.Closed}, nil
			}),
			api.HandlerFunc(api.Spec{Name: "touch", Doc: "Changes all."}, func(_ context.Context, _ *struct{}, m *api.Message) error {
				m.Body, m.Headers = append([]byte("!"), m.Body...), m.Headers.With("touched", "yes")
				return nil
			}),
			api.HandlerFunc(api.Spec{Name: "upper", Doc: "Upper-cases."}, func(_ context.Context, _ *struct{}, m *api.Message) error {
				m.Body = bytes.ToUpper(m.Body)
				return nil
			}),
		},
		Sources: []api.SourceType{api.SourceFunc(api.Spec{Name: "count", Doc: "Counts."}, count)},
	}
}

// miscounter is a plugin with no SDK, which gets its answers wrong.
type miscounter struct {
	plugin.NetRPCUnsupportedPlugin
	protocol.UnimplementedPluginServer
}

func (m *miscounter) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	protocol.RegisterPluginServer(server, m)
	return nil
}

func (*miscounter) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

func (*miscounter) Describe(context.Context, *protocol.DescribeRequest) (*protocol.DescribeResponse, error) {
	if os.Args[2] == "huge" {
		return &protocol.DescribeResponse{ConfigSpec: make([]byte, maxAnswer+1)}, nil
	}
	return &protocol.DescribeResponse{HandlerSpecs: [][]byte{[]byte(os.Args[2])}}, nil
}

func (*miscounter) OpenHandler(context.Context, *protocol.OpenHandlerRequest) (*protocol.Verdict, error) {
	return &protocol.Verdict{}, nil
}

func (*miscounter) CloseHandler(context.Context, *protocol.CloseHandlerRequest) (*protocol.Verdict, error) {
	return &protocol.Verdict{}, nil
}

func (*miscounter) Handle(request *protocol.HandleRequest, stream protocol.Plugin_HandleServer) error {
	response := &protocol.HandleResponse{}
	for _, call := range request.Calls {
		switch string(call.Message.Body) {
		case "skip":
		case "twice":
			response.Results = append(response.Results, &protocol.Result{}, &protocol.Result{})
		case "for ever":
			failure := &protocol.Failure{Kind: protocol.Failure_UNAVAILABLE, RetryAfterNanos: 1 << 62}
			response.Results = append(response.Results, &protocol.Result{Failure: failure})
		case "large":
			response.Results = append(response.Results, &protocol.Result{Body: make([]byte, 8<<20+1)})
		default:
			response.Results = append(response.Results, &protocol.Result{})
		}
	}
	return stream.Send(response)
}
