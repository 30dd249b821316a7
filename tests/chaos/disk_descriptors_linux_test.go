package chaos

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/rig"
)

func limitFiles(d *rig.Daemon, most uint64) {
	d.T.Helper()
	var limit unix.Rlimit
	rig.Must(d.T, unix.Prlimit(d.Process().Pid, unix.RLIMIT_NOFILE, nil, &limit))
	limit.Cur = min(most, limit.Max)
	rig.Must(d.T, unix.Prlimit(d.Process().Pid, unix.RLIMIT_NOFILE, &limit, nil))
}

const portsFlow = `
broker { listen = "127.0.0.1:0" }

queue "in" { for_each = ["http", "tcp", "nats", "api"] }

source "http" "http" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.in["http"] }
}

source "tcp" "tcp" {
  listen = "127.0.0.1:0"
  handler "send" { to = queue.in["tcp"] }
}
`

func TestConnectionsLeaveTheStoreItsDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 128
	d := rig.NewSite(t, portsFlow).Start()
	limitFiles(d, limit)
	d.Status() // Its connection stays open.
	for name, address := range map[string]string{
		"http": d.Address("source.http"), "tcp": d.Address("source.tcp"), "nats": d.AwaitLog(`msg=listening nats=(\S+)`), "api": d.API,
	} {
		var flood []net.Conn
		for range 2 * limit {
			// One that is refused may be reset before Dial returns.
			if conn, err := net.Dial("tcp", address); err == nil {
				flood = append(flood, conn)
			}
		}
		d.AwaitLog(`refused a connection.*open files.*address=` + address)
		// The first message of a queue needs new files.
		d.Send(model.Ref("queue.in."+name), "a")
		if name != "api" {
			expectText(t, d.Run("health"), "ready")
		}
		for _, conn := range flood {
			conn.Close()
		}
		rig.Eventually(t, "the connections to be closed", func() bool {
			open, err := os.ReadDir(filepath.Join("/proc", strconv.Itoa(d.Process().Pid), "fd"))
			return err == nil && len(open) < limit/2
		})
	}
	expectNoFailure(d)
}

func TestAStartWithFewDescriptorsLosesNothing(t *testing.T) {
	onlyLong(t)
	site := rig.NewSite(t, `queue "in" { for_each = [for i in range(12) : tostring(i)] }`)
	d := site.Start()
	for i := range 12 {
		d.Send(model.Ref("queue.in."+strconv.Itoa(i)), "a")
	}
	d.Kill()
	limited := &rig.Site{T: t, Dir: site.Dir, Program: "/bin/sh"}
	started := 0
	for limit := 8; limit < 48; limit++ {
		result := limited.Flowd("", "-c", `ulimit -n "$1" && exec "$0" run . --until-idle`, rig.Bin("flowd"), strconv.Itoa(limit))
		if result.Code == 0 {
			started++
		} else if !strings.Contains(result.Stderr, "open files") || strings.Contains(result.Stderr, "damaged") {
			t.Errorf("under a limit of %d flowd said:\n%s", limit, result.Stderr)
		}
	}
	for name, queue := range site.Start().Status().Queues {
		if queue.Depth != 1 {
			t.Errorf("%s has %d messages", name, queue.Depth)
		}
	}
	if t.Logf("%d starts succeeded", started); started == 0 {
		t.Fail()
	}
}
