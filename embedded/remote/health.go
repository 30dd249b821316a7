package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// health is what the servers last said of themselves.
type health struct {
	fullest atomic.Pointer[storage]
	syncs   atomic.Pointer[map[string]bool]
	// said has the last answer from each monitoring address, and missed those that
	// have been reported for giving none. Only keepAsking uses them.
	said, missed map[string]bool
}

// storage is how much of a limit on JetStream's files is used.
type storage struct {
	whose       string
	used, limit int64
}

// spare is what is left before new work is refused. The servers are asked only
// once a second, so much is kept back.
func (s *storage) spare() int64 { return s.limit - s.used - s.reserve() }

func (s *storage) reserve() int64 { return min(s.limit/4, 1<<30) }

func (h *health) room() error {
	if s := h.fullest.Load(); s != nil && s.spare() < 0 {
		return fmt.Errorf("the storage of %s is nearly full, with %d of %d MiB used", s.whose, s.used>>20, s.limit>>20)
	}
	return nil
}

func (h *health) space() broker.Space {
	s := h.fullest.Load()
	if s == nil {
		return broker.Space{Free: math.MaxInt64}
	}
	return broker.Space{Free: s.spare() + s.reserve()*7/8, Tight: s.spare() < -s.reserve()/2}
}

// Syncs implements broker.Fleet. It knows of the servers in MonitorURLs, and
// gives those that sync only if it has heard from enough to speak for all.
func (c *Cluster) Syncs() map[string]bool {
	if known := c.health.syncs.Load(); known != nil {
		return *known
	}
	return nil
}

// keepAsking looks at the limits, since a write past one stops the store.
func (c *Cluster) keepAsking() {
	monitor := &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{TLSClientConfig: c.options.TLS.Clone()}}
	defer monitor.CloseIdleConnections()
	c.health.said, c.health.missed = map[string]bool{}, map[string]bool{}
	for {
		var fullest *storage
		for _, s := range append(c.askAccount(), c.askServers(monitor)...) {
			if s.limit > 0 && (fullest == nil || s.spare() < fullest.spare()) {
				fullest = &s
			}
		}
		c.health.fullest.Store(fullest)
		select {
		case <-time.After(time.Second):
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Cluster) askAccount() []storage {
	ctx, cancel := context.WithTimeout(c.ctx, time.Second)
	defer cancel()
	info, err := c.trunk.Load().manager.AccountInfo(ctx)
	if err != nil {
		return nil
	}
	// The use counts every replica. So does an account's limit, but not a tier's.
	tier, tiered := info.Tiers[fmt.Sprint("R", c.options.Replicas)]
	if tier.Limits.MaxStore *= int64(c.options.Replicas); !tiered {
		tier = info.Tier
	}
	return []storage{{"the NATS account", int64(tier.Store), tier.Limits.MaxStore}}
}

func (c *Cluster) askServers(monitor *http.Client) (all []storage) {
	h := &c.health
	for _, address := range c.options.MonitorURLs {
		var server struct {
			Name      string `json:"server_name"`
			JetStream struct {
				Config struct {
					SyncAlways bool  `json:"sync_always"`
					MaxStorage int64 `json:"max_storage"`
				}
				Stats struct{ Storage int64 }
			}
		}
		if err := getJSON(c.ctx, monitor, strings.TrimRight(address, "/")+"/varz", &server); err != nil {
			if !h.missed[address] && c.ctx.Err() == nil {
				c.options.Log.Warn("cannot ask a NATS server whether it syncs, and how full it is: see monitor_urls", "error", err)
			}
			h.missed[address] = true
			continue
		}
		js := server.JetStream
		if was, known := h.said[address]; !js.Config.SyncAlways && (was || !known) {
			c.options.Log.Warn("a NATS server acknowledges before it syncs, so a power cut can lose accepted messages: set its sync_interval to always", "server", server.Name)
		}
		h.said[address], h.missed[address] = js.Config.SyncAlways, false
		all = append(all, storage{"the NATS server " + server.Name, js.Stats.Storage, js.Config.MaxStorage})
	}
	syncs := maps.Clone(h.said)
	if len(syncs) < max(len(c.options.MonitorURLs), c.options.Replicas) {
		maps.DeleteFunc(syncs, func(_ string, always bool) bool { return always })
	}
	h.syncs.Store(&syncs)
	return all
}

func getJSON(ctx context.Context, client *http.Client, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", address, response.Status)
	}
	return json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(into)
}
