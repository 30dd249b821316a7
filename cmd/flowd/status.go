package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show destinations, owners, plugins and orphans",
		Example: `  flowd status
  flowd status --json | jq .queues.orders.depth`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := daemonClient(cmd).Status(cmd.Context())
			if err != nil {
				return err
			}
			if wantsJSON(cmd) {
				return newScreen(cmd.OutOrStdout()).json(status)
			}
			return printStatus(cmd.OutOrStdout(), status)
		},
	}
	jsonFlag(cmd)
	return cmd
}

// statusPage gathers the rows of the status, by table.
type statusPage struct {
	daemons, destinations, subscriptions, owners, plugins, orphans, notes [][]any
}

func printStatus(w io.Writer, status control.Status) error {
	var page statusPage
	page.addDestinations(model.KindQueue, status.Queues)
	page.addDestinations(model.KindTopic, status.Topics)
	page.addOwners(model.KindListener, status.Listeners)
	page.addOwners(model.KindSource, status.Sources)
	page.addOwners(model.KindTrigger, status.Triggers)
	for _, name := range slices.Sorted(maps.Keys(status.Plugins)) {
		p := status.Plugins[name]
		pids := cmp.Or(strings.Trim(fmt.Sprint(p.PIDs), "[]"), "down")
		page.plugins = append(page.plugins, []any{name, pids, p.Restarts, p.Calls, fmt.Sprintf("%.2f ms", p.LatencyMillis)})
		page.note("plugin."+name, lastErrorAt(p.LastErrorAt), p.LastError)
	}
	page.addCluster(status)
	if reload := status.Reload; reload != nil && reload.Error != "" {
		cause, _, _ := strings.Cut(reload.Error, "\n")
		page.note("reload", "failed at "+reload.At.Local().Format(time.DateTime)+" (flowd reload tries again, and says more): ", cause)
	}
	for _, orphan := range status.Orphans {
		page.orphans = append(page.orphans, []any{orphan.Name, orphan.Messages, "flowd delete " + orphan.Name})
	}

	out := newTable(w)
	out.row("Up for " + time.Since(status.StartedAt).Round(time.Second).String() + ".")
	section := func(rows [][]any, titles ...any) {
		if len(rows) > 0 {
			out.row()
			out.row(titles...)
		}
		for _, row := range rows {
			out.row(row...)
		}
	}
	section(page.daemons, "DAEMON", "ROLE", "RUNS ALONE")
	section(page.destinations, "DESTINATION", "DEPTH", "SIZE", "DELAYED", "SENT", "DEAD LETTERS")
	section(page.subscriptions, "SUBSCRIPTION", "DEPTH", "DURABLE", "CONSUMERS", "SELECTOR")
	section(page.owners, "OWNER", "STATE", "FROM", "WORKERS", "IN FLIGHT", "PROCESSED", "FAILURES", "RETRYING", "BLOCKED", "DEAD LETTERS")
	section(page.plugins, "PLUGIN", "PIDS", "RESTARTS", "CALLS", "LATENCY")
	section(page.orphans, "ORPHAN", "MESSAGES", "TO REMOVE IT")
	section(page.notes, "ABOUT", "NOTE")
	return out.Flush()
}

func (p *statusPage) addCluster(status control.Status) {
	if status.Cluster == nil {
		return
	}
	alone := map[string][]string{}
	for kind, all := range map[string]map[string]control.OwnerStatus{model.KindListener: status.Listeners, model.KindSource: status.Sources, model.KindTrigger: status.Triggers} {
		for name, o := range all {
			if len(o.Daemons) == 1 {
				alone[o.Daemons[0]] = append(alone[o.Daemons[0]], string(model.NewRef(kind, name)))
			}
		}
	}
	for _, d := range status.Cluster.Daemons {
		role := "member"
		if d.Keeper {
			role = "keeper"
		}
		if d.Self {
			role += " (this one)"
		} else if d.Silent {
			role += " (silent)"
		}
		slices.Sort(alone[d.Name])
		p.daemons = append(p.daemons, []any{d.Name, role, cmp.Or(strings.Join(alone[d.Name], ", "), "-")})
	}
	p.note("NATS", "", map[string]string{
		control.SyncAlways:  "the servers sync each write before they acknowledge it",
		control.SyncLater:   "a server acknowledges before it syncs, so a power cut can lose accepted messages: set its sync_interval to always",
		control.SyncUnknown: "it is unknown whether the servers sync: give each one's address in the broker's monitor_urls",
	}[status.Cluster.Sync])
}

func (p *statusPage) addDestinations(kind string, all map[string]control.DestinationStatus) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		d, ref := all[name], model.NewRef(kind, name)
		p.destinations = append(p.destinations, []any{ref, d.Depth, humanize.IBytes(uint64(max(d.Bytes, 0))), d.Delayed, d.Sent, d.DeadLetters})
		for _, name := range slices.Sorted(maps.Keys(d.Subscriptions)) {
			s := d.Subscriptions[name]
			p.subscriptions = append(p.subscriptions, []any{string(ref) + "/" + name, s.Depth, s.Durable, s.Consumers, cmp.Or(s.Selector, "-")})
		}
	}
}

func (p *statusPage) addOwners(kind string, all map[string]control.OwnerStatus) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		o, ref := all[name], model.NewRef(kind, name)
		p.owners = append(p.owners, []any{ref, o.State, cmp.Or(o.From, o.Type), o.Workers, o.InFlight, o.Processed, o.Failures, o.Retrying, o.Blocked, o.DeadLetters})
		for label, count := range map[string]int64{"messages that wait for their group: ": o.Aggregating, "keys armed: ": o.Armed} {
			if count > 0 {
				p.note(string(ref), label, fmt.Sprint(count))
			}
		}
		if len(o.NextFirings) > 0 {
			p.note(string(ref), "next firing: ", o.NextFirings[0].Local().Format(time.DateTime+" MST"))
		}
		p.note(string(ref), lastErrorAt(o.LastErrorAt), o.LastError)
		p.note(string(ref), "only this message keeps failing: ", o.Suspect)
	}
}

func (p *statusPage) note(about, label, text string) {
	if text != "" {
		p.notes = append(p.notes, []any{about, label + text})
	}
}

func lastErrorAt(at time.Time) string {
	return "last error, at " + at.Local().Format(time.DateTime) + ": "
}
