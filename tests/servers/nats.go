package servers

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// natsProgram builds the module's NATS server, or finds it in Go's cache.
var natsProgram = sync.OnceValues(func() (string, error) {
	var log strings.Builder
	_, file, _, _ := runtime.Caller(0)
	cmd := exec.Command("go", "tool", "-n", "nats-server")
	cmd.Dir, cmd.Stderr = filepath.Dir(file), &log
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building nats-server: %w\n%s", err, &log)
	}
	return strings.TrimSpace(string(path)), nil
})

// NATSOptions are what NATS servers are started with.
type NATSOptions struct {
	// Servers is how many there are. One alone forms no cluster.
	Servers int
	// Settings are more lines for each one's configuration file.
	Settings string
	// JetStream is the settings of JetStream, in place of "sync_interval: always".
	JetStream string
	// Severable puts a Link in each route between two servers.
	Severable bool
}

// NATS is some NATS servers with JetStream. Close ends them.
type NATS struct {
	Servers []*NATSServer
	links   []*Link
}

// NATSServer is one of them. Stop kills it, and Start returns once it listens.
type NATSServer struct {
	*Server
	// URL is for clients, and Monitor is the URL of its monitoring pages.
	URL, Monitor string
	// Routes has the links between it and the others, if they are severable.
	Routes []*Link
}

const natsSettings = `server_name: nats-%d
listen: %q
http: %q
jetstream {
  store_dir: "."
  %s
}
%s
`

// Clients are told of no other servers, and servers of no other way to one, so
// that nothing gets round a link.
const natsCluster = `cluster {
  name: flowd
  listen: %q
  routes: [%s]
  no_advertise: true
  advertise: %q
}
`

// StartNATS starts servers, and returns once JetStream is ready on all.
func StartNATS(options NATSOptions) (*NATS, error) {
	n := &NATS{}
	if err := n.start(options); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *NATS) start(options NATSOptions) error {
	program, err := natsProgram()
	if err != nil {
		return err
	}
	if options.JetStream == "" {
		options.JetStream = "sync_interval: always"
	}
	clusters, routes, err := n.wire(options)
	if err != nil {
		return err
	}
	for i := range options.Servers {
		monitor, err := FreeAddress()
		if err != nil {
			return err
		}
		server, err := launch(Options{}, func(s *Server) error {
			s.start = func() (func(), error) {
				return s.run(exec.Command(program, "-c", "nats.conf"), syscall.SIGKILL, listening(s.Address))
			}
			return s.write("nats.conf", fmt.Sprintf(natsSettings, i+1, s.Address, monitor, options.JetStream, clusters[i]+options.Settings))
		})
		if err != nil {
			return err
		}
		n.Servers = append(n.Servers, &NATSServer{Server: server, URL: "nats://" + server.Address, Monitor: "http://" + monitor, Routes: routes[i]})
	}
	return n.AwaitHealthy()
}

// wire returns each server's cluster block and links.
func (n *NATS) wire(options NATSOptions) (blocks []string, links [][]*Link, err error) {
	blocks, links = make([]string, options.Servers), make([][]*Link, options.Servers)
	if options.Servers == 1 {
		return blocks, links, nil
	}
	addresses := make([]string, options.Servers)
	for i := range addresses {
		if addresses[i], err = FreeAddress(); err != nil {
			return nil, nil, err
		}
	}
	for from, advertised := range addresses {
		var routes []string
		for to, address := range addresses {
			if options.Severable {
				link, err := NewLink(address)
				if err != nil {
					return nil, nil, err
				}
				if n.links, address = append(n.links, link), link.Address; to == from {
					advertised = address
					link.Cut()
				} else {
					links[from], links[to] = append(links[from], link), append(links[to], link)
				}
			}
			if to != from {
				routes = append(routes, fmt.Sprintf(`"nats://%s"`, address))
			}
		}
		blocks[from] = fmt.Sprintf(natsCluster, addresses[from], strings.Join(routes, ", "), advertised)
	}
	return blocks, links, nil
}

// URLs returns each server's URL.
func (n *NATS) URLs() (urls []string) {
	for _, s := range n.Servers {
		urls = append(urls, s.URL)
	}
	return urls
}

// AwaitHealthy waits until every server runs, knows a leader, and has caught up.
func (n *NATS) AwaitHealthy() error {
	deadline := time.Now().Add(patience)
	for _, s := range n.Servers {
		for err := s.healthy(); err != nil; err = s.healthy() {
			if time.Now().After(deadline) {
				return fmt.Errorf("%s is not healthy: %w\n%s", s.URL, err, s.Log())
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
	return nil
}

// Close kills the servers, and removes their files.
func (n *NATS) Close() (err error) {
	for _, s := range n.Servers {
		err = errors.Join(err, s.Close())
	}
	for _, link := range n.links {
		link.Close()
	}
	return err
}

func (s *NATSServer) healthy() error {
	web := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := web.Get(s.Monitor + "/healthz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if why, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return errors.New(string(why))
	}
	return nil
}

// Pause freezes the server, with its connections open.
func (s *NATSServer) Pause() { _ = s.process.Signal(syscall.SIGSTOP) }

// Resume lets a paused server run on.
func (s *NATSServer) Resume() { _ = s.process.Signal(syscall.SIGCONT) }

// Shutdown stops the server cleanly.
func (s *NATSServer) Shutdown() {
	_ = s.process.Signal(syscall.SIGINT)
	for deadline := time.Now().Add(patience); s.process.Signal(syscall.Signal(0)) == nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	s.Stop()
}
