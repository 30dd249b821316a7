package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/flowd/flowd/plugins/protocol"
)

// startProcess runs the program, connects to it, and configures it.
func (p *Plugin) startProcess(ctx context.Context) (*process, error) {
	path, err := findProgram(p.options)
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp(socketRoot(), folderPrefix)
	if err != nil {
		return nil, fmt.Errorf("making a folder for its socket (set TMPDIR to a writable one with a short path): %w", err)
	}
	// The connection outlives its socket's name. With the name gone nobody else
	// can connect, and nothing is left behind however flowd ends.
	defer os.RemoveAll(folder)
	ctx, cancel := context.WithTimeoutCause(ctx, p.timing.start, fmt.Errorf("it was not ready within %s", p.timing.start))
	defer cancel()
	start := &launcher{plugin: p, ctx: ctx, path: path, greeted: make(chan string, 1)}
	proc := &process{plugin: p}
	proc.session = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  protocol.Handshake(),
		Plugins:          plugin.PluginSet{},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		RunnerFunc:       start.prepare,
		SkipHostEnv:      true,
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: folder},
		Logger:           hclog.NewNullLogger(),
		SyncStdout:       p.output.lines("stdout"),
		SyncStderr:       p.output.lines("stderr"),
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.ForceCodecV2(protocol.Codec()), grpc.MaxCallRecvMsgSize(maxAnswer)),
			grpc.WithIdleTimeout(0), // There is no socket to connect to again.
			grpc.WithStaticStreamWindowSize(protocol.WindowSize), grpc.WithStaticConnWindowSize(protocol.WindowSize),
			grpc.WithReadBufferSize(protocol.BufferSize), grpc.WithWriteBufferSize(protocol.BufferSize),
		},
	})
	connected, err := proc.session.Client()
	if proc.child = start.child; proc.child == nil {
		return nil, explain(path, err)
	}
	defer start.disarm()
	if err == nil {
		proc.client = protocol.NewPluginClient(connected.(*plugin.GRPCClient).Conn)
		err = proc.greet(ctx)
	}
	if err != nil {
		proc.kill(err)
		_ = proc.stop()
		return nil, fmt.Errorf("%s: %w", path, explain(path, err))
	}
	return proc, nil
}

// maxAnswer bounds the answers that carry no messages: specs and verdicts.
const maxAnswer = 4 << 20

const folderPrefix = "flowd-socket-"

// socketRoot returns the temporary folder, unless that would make a socket's
// path longer than the 104 bytes that some systems allow.
func socketRoot() string {
	if root := os.TempDir(); len(root) <= 30 && filepath.IsAbs(root) {
		return root
	}
	return "/tmp"
}

// sweepSocketFolders removes the folders of launches during which flowd was killed.
func sweepSocketFolders(olderThan time.Duration) {
	folders, _ := filepath.Glob(filepath.Join(socketRoot(), folderPrefix+"*"))
	for _, folder := range folders {
		if info, err := os.Lstat(folder); err == nil && time.Since(info.ModTime()) > olderThan {
			_ = os.RemoveAll(folder) // Another user's stays.
		}
	}
}

// launcher is go-plugin's runner for one process. It owns the process and its
// pipes, and shows go-plugin only the handshake line.
type launcher struct {
	*child
	plugin  *Plugin
	ctx     context.Context // Bounds the launch.
	path    string
	cmd     *exec.Cmd
	disarm  func() bool // Keeps the end of ctx from killing the process.
	greeted chan string
	noise   int // Lines before the handshake; negative after it.
	line    string
}

func (l *launcher) prepare(_ hclog.Logger, spec *exec.Cmd, _ string) (runner.Runner, error) {
	options := l.plugin.options
	l.cmd = exec.Command(l.path, options.Command[1:]...)
	l.cmd.Dir = options.Dir
	for name, value := range options.Env {
		l.cmd.Env = append(l.cmd.Env, name+"="+value)
	}
	l.cmd.Env = append(l.cmd.Env, spec.Env...)
	return l, nil
}

var handshakeLine = regexp.MustCompile(`^\d+\|(\d{1,9})\|(\w+)\|`)

// maxNoise is how many lines a program may print before its handshake.
const maxNoise = 100

// intercept takes the handshake out of the program's stdout.
func (l *launcher) intercept(line []byte) bool {
	if l.noise < 0 {
		return false
	}
	isHandshake := handshakeLine.Match(line)
	if l.noise++; isHandshake || l.noise > maxNoise {
		l.noise = -1
		l.greeted <- string(line)
	}
	return isHandshake
}

func (l *launcher) Start(context.Context) error {
	stdout := l.plugin.output.lines("stdout")
	stdout.intercept = l.intercept
	started, err := startChild(l.cmd, stdout, l.plugin.output.lines("stderr"))
	if err != nil {
		return err
	}
	l.child = started
	l.disarm = context.AfterFunc(l.ctx, func() { l.kill(context.Cause(l.ctx)) })
	select {
	case l.line = <-l.greeted:
		return checkHandshake(l.line)
	case <-l.life.Done():
		return fmt.Errorf("it is not a flowd plugin, or cannot start: there was no handshake, and %w", context.Cause(l.life))
	}
}

func checkHandshake(line string) error {
	parts := handshakeLine.FindStringSubmatch(line)
	if parts == nil {
		return fmt.Errorf("it is not a flowd plugin: in place of a handshake it prints %.80q", line)
	}
	switch version, _ := strconv.Atoi(parts[1]); {
	case version > protocol.Version:
		return fmt.Errorf("it speaks plugin protocol %d, and this flowd only %d: upgrade flowd", version, protocol.Version)
	case version < protocol.Version:
		return fmt.Errorf("it speaks plugin protocol %d, and this flowd needs %d: upgrade the plugin, or rebuild it with a newer SDK", version, protocol.Version)
	case parts[2] != "unix":
		return errors.New("it must listen on a Unix socket in $PLUGIN_UNIX_SOCKET_DIR, not on " + parts[2])
	}
	return nil
}

func (l *launcher) Wait(context.Context) error {
	<-l.gone
	return nil
}

func (l *launcher) Kill(context.Context) error {
	l.kill(errClosed)
	return nil
}

func (l *launcher) ID() string                      { return strconv.Itoa(l.pid) }
func (l *launcher) Name() string                    { return l.path }
func (l *launcher) Stdout() io.ReadCloser           { return io.NopCloser(strings.NewReader(l.line)) }
func (l *launcher) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (l *launcher) Diagnose(context.Context) string { return "" }

func (l *launcher) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (l *launcher) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
