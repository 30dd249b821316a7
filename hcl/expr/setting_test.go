package expr_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

type route struct {
	To    string `json:"to" flowd:"required"`
	Tries int    `json:"tries" default:"3"`
}

type settings struct {
	Text     string             `json:"text"`
	Needed   string             `json:"needed" flowd:"required"`
	Format   string             `json:"format" enum:"csv,gzip"`
	Keep     bool               `json:"keep"`
	Priority int                `json:"priority" min:"0" max:"9"`
	Pin      int                `json:"pin" flowd:"secret"`
	Ratio    json.Number        `json:"ratio"`
	Delay    time.Duration      `json:"delay"`
	Size     api.Size           `json:"size"`
	At       time.Time          `json:"at"`
	Body     json.RawMessage    `json:"body"`
	To       string             `json:"to" refs:"queue,topic"`
	Paths    []string           `json:"paths" flowd:"path"`
	Headers  map[string]*string `json:"headers"`
	Routes   map[string]route   `json:"routes"`
	Command  []api.Template     `json:"command"`
	URL      api.Template       `json:"url"`
	File     api.Template       `json:"file" flowd:"path"`
}

func setting(t *testing.T, name string) api.Field {
	t.Helper()
	for _, f := range api.FieldsOf[settings]() {
		if f.Name == name {
			return f
		}
	}
	t.Fatalf("no setting is named %q", name)
	return api.Field{}
}

// checkSettings runs lines of the form "name = expression ⇒ outcome".
func checkSettings(t *testing.T, run func(*expr.Program, api.Field) string, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		assignment, want, _ := strings.Cut(strings.TrimSpace(line), " ⇒")
		name, source, _ := strings.Cut(assignment, " = ")
		check(t, assignment, run(compile(t, source), setting(t, name)), strings.TrimSpace(want))
	}
}

func TestConvert(t *testing.T) {
	checkSettings(t, func(p *expr.Program, f api.Field) string {
		v, _ := p.Constant()
		return shown(expr.Convert(v, f, "/flows"))
	}, `
		text = 1.10 ⇒ "1.10"
		text = null ⇒ nil
		text = [] ⇒ error: expected a string, but got a list
		needed = null ⇒ error: a value is required
		format = "zip" ⇒ error: "zip" is not one of csv, gzip
		format = sha256("") ⇒ error: the value is not one of csv, gzip
		keep = "true" ⇒ true
		priority = 5.0 ⇒ 5
		priority = "7" ⇒ 7
		priority = 10 ⇒ error: more than the most allowed, 9
		priority = 1.5 ⇒ error: not a whole number
		pin = "12a4" ⇒ error: the value is not a whole number
		ratio = "1.10" ⇒ 1.10
		ratio = "NaN" ⇒ error: expected a number
		delay = "1d" ⇒ 86400000000000
		delay = 5 ⇒ error: "5" is not a duration
		size = "1KiB" ⇒ 1024
		size = 512 ⇒ 512
		at = "2030-01-31T09:00:00Z" ⇒ "2030-01-31T09:00:00Z"
		body = null ⇒ null
		to = queue.each.x ⇒ "queue.each.x"
		to = "orders" ⇒ error: write queue.orders, without quotes
		to = "topic.orders.acme" ⇒ error: write topic.orders["acme"], without quotes
		to = chain.d ⇒ error: expected a reference to a queue or topic, but got chain.d
		to = queue.each ⇒ error: choose one of them, as with ["x"]
		paths = ["in/*.csv", "/abs", "../up"] ⇒ ["/flows/in/*.csv","/abs","/up"]
		paths = ["a", null] ⇒ error: at element 1: expected a string, but got null
		paths = "a" ⇒ error: expected a list
		headers = { b = 1, a = null } ⇒ {"b":"1","a":null}
		headers = { a = {} } ⇒ error: at the key "a": expected a string
		routes = { eu = { to = "x" } } ⇒ {"eu":{"to":"x","tries":3}}
		routes = { eu = {} } ⇒ error: at the key "to": a value is required
		routes = { eu = { too = "x" } } ⇒ error: the key "too" is not one of to, tries
		url = "${var.url}/a" ⇒ ["http://app/a"]
		file = "out.log" ⇒ ["/flows/out.log"]
	`)
}

func TestPerMessageSettings(t *testing.T) {
	scope := withBody(`{"id":"../7","yes":true,"none":null,"empty":"","wait":"2s","n":12}`)
	checkSettings(t, func(p *expr.Program, f api.Field) string { return shown(p.For(f).Eval(scope)) }, `
		text = body.id ⇒ ../7
		text = body.empty ⇒
		text = body.none ⇒ nil
		needed = body.none ⇒ error: flow.hcl:1: body.none: a value is required
		format = body.id ⇒ error: is not one of csv, gzip
		keep = body.yes ⇒ true
		keep = body.n ⇒ error: expected true or false, but got the number 12
		priority = body.n ⇒ error: flow.hcl:1: body.n: 12 is more than the most allowed
		delay = body.wait ⇒ 2000000000
		body = body.none ⇒ null
		body = body.id ⇒ "../7"
		to = body.yes ? queue.a : queue.b ⇒ queue.a
		to = body.id ⇒ ../7
		to = body.yes ? chain.d : queue.b ⇒ error: expected a reference to a queue or topic
		headers = { n = body.n, gone = body.none } ⇒ {"n":"12","gone":null}
		url = "${var.url}/c/${body.id}?v=${1 + 1}" ⇒ ["http://app/c/","../7","?v=2"]
		url = "${body.id}${body.n}" ⇒ ["","../7","","12"]
		url = body.id ⇒ ["","../7"]
		url = (body.yes ? "${var.url}/${body.n}" : "b") ⇒ ["http://app/","12"]
		url = body.yes ? var.url : body.id ⇒ ["http://app"]
		url = body.yes ? null : var.url ⇒ nil
		url = "a/%{ if body.yes }b/${body.n}%{ endif }" ⇒ ["a/b/","12"]
		url = format("%s/%s", var.url, body.id) ⇒ ["","http://app/../7"]
		url = "a/${body.none}" ⇒ error: body.none: expected a string, but got null
		file = "out/day-${body.id}.log" ⇒ ["/flows/out/day-","../7",".log"]
		file = "/var/${body.id}" ⇒ ["/var/","../7"]
		file = body.id ⇒ ["/flows/","../7"]
		command = ["ls", "--n=${body.n}", body.id] ⇒ [["ls"],["--n=","12"],["","../7"]]
		command = ["ls", body.none] ⇒ error: body.none: expected a string, but got null
	`)
}

func TestOutline(t *testing.T) {
	checkSettings(t, func(p *expr.Program, f api.Field) string {
		if outline, ok := p.Outline(f); ok {
			return string(outline)
		}
		return "none"
	}, `
		url = "${var.url}/c/${body.id}/x" ⇒ ["http://app/c/","","/x"]
		url = body.url ⇒ ["",""]
		url = "a/${body.x ? body.y : body.z}" ⇒ ["a/",""]
		url = body.x ? "a/${body.y}" : "b/${body.y}" ⇒ none
		file = "out/${body.id}" ⇒ ["/flows/out/",""]
		text = "a${body.id}" ⇒ none
		command = ["ls", "--n=${body.n}", body.id] ⇒ [["ls"],["--n=",""],["",""]]
		command = concat(["ls"], body.names) ⇒ none
	`)
}
