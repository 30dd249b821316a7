package connectors

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
	"github.com/flowd/flowd/runtime/reference"
	"github.com/flowd/flowd/tests/rig"
)

var writeDocs = flag.Bool("write-docs", false, "write the connectors' pages of docs/reference anew")

type component struct {
	role reference.Role
	api.Component
}

func components(plugin sdk.Plugin) []component {
	all := []component{{reference.Plugin, plugin.Offer().Config}}
	for _, source := range plugin.Sources {
		all = append(all, component{reference.Source, source.Component})
	}
	for _, handler := range plugin.Handlers {
		all = append(all, component{reference.Handler, handler.Component})
	}
	return all
}

const opening = "<!-- Made by `make docs` from the connector's specs. Edit those. -->\n\n# %s\n\n" +
	"One of the [connectors](../connectors.md), with an [example](../../examples/flows/%s/README.md). " +
	"The settings of the plugin go in its `config { }` block.\n`flowd describe --plugin flowd-plugin-%s` prints the same at a terminal.\n"

func TestReferenceIsCurrent(t *testing.T) {
	titlesAndExamples := map[string][2]string{
		"kafka": {"Kafka", "kafka"}, "amqp": {"RabbitMQ", "rabbitmq"}, "mqtt": {"MQTT", "mqtt"}, "postgres": {"PostgreSQL", "postgres"},
	}
	made := []string{"blocks.md", "functions.md", "handlers.md", "sources.md", "triggers.md"} // By the test of this name in cmd/flowd.
	for name, plugin := range plugins {
		names := titlesAndExamples[name]
		made = append(made, name+".md")
		var entries []reference.Entry
		for _, c := range components(plugin()) {
			if c.Spec.Name = name + "." + c.Spec.Name; c.role == reference.Plugin {
				c.Spec.Name = name
			}
			entries = append(entries, reference.Entry{Role: c.role, Spec: c.Spec})
		}
		page := fmt.Sprintf(opening, names[0], names[1], name) + reference.Page(entries)
		path := filepath.Join(rig.Root(), "docs", "reference", name+".md")
		if *writeDocs {
			rig.Must(t, os.WriteFile(path, []byte(page), 0o644))
		}
		if written, err := os.ReadFile(path); err != nil || string(written) != page {
			t.Errorf("docs/reference/%s.md does not match the specs: run `make docs`, and commit the result", name)
		}
	}
	pages, err := os.ReadDir(filepath.Join(rig.Root(), "docs", "reference"))
	rig.Must(t, err)
	for _, page := range pages {
		if !slices.Contains(made, page.Name()) {
			t.Errorf("`make docs` does not make docs/reference/%s, so nothing keeps it current", page.Name())
		}
	}
}
