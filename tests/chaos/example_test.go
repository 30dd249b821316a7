package chaos

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

func TestTheExampleClusterWorksAndStopsOnCtrlC(t *testing.T) {
	t.Parallel()
	var addresses, ports []string
	for range 8 {
		address, err := servers.FreeAddress()
		rig.Must(t, err)
		addresses, ports = append(addresses, address), append(ports, strings.TrimPrefix(address, "127.0.0.1:"))
	}
	ctx, stop := context.WithTimeout(t.Context(), 2*rig.Patience)
	defer stop()
	temporary := t.TempDir()
	script := exec.CommandContext(ctx, filepath.Join(rig.Root(), "examples", "cluster", "run.sh"))
	script.Env = append(os.Environ(), "FLOWD="+rig.Bin("flowd"), "PORTS="+strings.Join(ports, " "), "TMPDIR="+temporary, "GORACE=atexit_sleep_ms=0")
	// A terminal sends Ctrl-C to the whole group.
	script.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	script.Cancel = func() error { return syscall.Kill(-script.Process.Pid, syscall.SIGINT) }
	output, err := script.StdoutPipe()
	rig.Must(t, err)
	script.Stderr = script.Stdout
	rig.Must(t, script.Start())

	var log strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		fmt.Fprintln(&log, lines.Text())
		if strings.Contains(lines.Text(), "The cluster is up") {
			for i, address := range addresses[6:] {
				api := client.New(address, "")
				if _, err := api.Publish(ctx, "queue.orders", control.Outgoing{Body: fmt.Appendf(nil, `{"id": %d, "count": 2}`, i)}); err != nil {
					t.Error(err)
					stop()
				}
				api.Close()
			}
		} else if strings.Contains(lines.Text(), "the takings are 38") {
			stop()
		}
	}
	_ = script.Wait() // It reports the cancelling.
	if script.ProcessState.ExitCode() != 0 || !strings.Contains(log.String(), "the takings are 38") {
		t.Fatalf("it ended with %s:\n%s", script.ProcessState, &log)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %s behind", left[0].Name())
	}
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		rig.Must(t, err)
		rig.Must(t, listener.Close())
	}
}
