package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/runtime/httpapi/client"
)

const defaultAPI = "127.0.0.1:7070"

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "flowd",
		Short: "Durable queues, topics, listeners and handler chains, declared in HCL",
		Example: `  flowd run flows/
  flowd send queue.orders '{"id": 1}'
  flowd status`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String("api", "", "the `address` of the daemon's HTTP API (default $FLOWD_API, else "+defaultAPI+")")
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		backupCommand(),
		browseCommand(),
		deadLettersCommand(),
		deleteCommand(),
		describeCommand(),
		fmtCommand(),
		healthCommand(),
		initCommand(),
		pluginCommand(),
		purgeCommand(),
		receiveCommand(),
		reloadCommand(),
		repairCommand(),
		restoreCommand(),
		runCommand(),
		scheduleCommand(),
		sendCommand(),
		startCommand(),
		statusCommand(),
		stopCommand(),
		fireCommand(),
		tapCommand(),
		testCommand(),
		validateCommand(),
		versionCommand(),
	)
	addHelp(root)
	return root
}

// apiAddress returns the address that --api or FLOWD_API gives, and whether
// either did. If not, the address is the default one.
func apiAddress(cmd *cobra.Command) (address string, given bool) {
	address = cmp.Or(cmd.Flag("api").Value.String(), os.Getenv("FLOWD_API"))
	return cmp.Or(address, defaultAPI), address != ""
}

// daemonClient returns a client of the daemon that the command is aimed at.
func daemonClient(cmd *cobra.Command) *client.Client {
	address, _ := apiAddress(cmd)
	return client.NewSecure(address, os.Getenv("FLOWD_API_TOKEN"), clientTLS())
}

// clientTLS returns the TLS settings in the environment, or nil if there are none.
func clientTLS() *tlsconfig.Client {
	secure := tlsconfig.Client{
		CAFile: os.Getenv("FLOWD_API_CA_FILE"), ServerName: os.Getenv("FLOWD_API_SERVER_NAME"),
		CertFile: os.Getenv("FLOWD_API_CERT_FILE"), KeyFile: os.Getenv("FLOWD_API_KEY_FILE"),
	}
	if secure == (tlsconfig.Client{}) {
		return nil
	}
	return &secure
}

// exitError ends flowd with a code of a command's choice. Any other error
// ends it with 1. If err is nil, the command has already said all there is.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// execute runs the command line, reports its error, and returns the exit code.
func execute(root *cobra.Command) int {
	err := root.Execute()
	if err == nil {
		return 0
	}
	code := 1
	if exit, ok := errors.AsType[*exitError](err); ok {
		if code = exit.code; exit.err == nil {
			return code
		}
	}
	text := "flowd: " + err.Error()
	if errors.Is(err, client.ErrNoDaemon) {
		text += `: start one with "flowd run PATH", or say where it is with --api or FLOWD_API`
	}
	stderr := newScreen(root.ErrOrStderr())
	for line := range strings.Lines(text) {
		fmt.Fprintln(stderr, stderr.text(strings.TrimSuffix(line, "\n")))
	}
	return code
}
