package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/tests/rig"
)

const consoleFlow = `
flowd { api_token = "open-sesame" }
queue "orders" {}
queue "priced" {}
queue "ticks" {}

listener "price" {
  from = queue.orders
  handler "http" { url = "%s" }
  handler "set" { body = merge(body, { tax = 19 }) }
  handler "send" { to = queue.priced }
}
queue "bad" {}
listener "refuse" {
  from = queue.bad
  handler "fail" {
    message = body.why
    reject  = true
  }
}
trigger "timer" "hourly" {
  every = "1h"
  handler "send" { to = queue.ticks }
}
`

// consoleMarkup would make elements, and change the title, if it were taken for HTML.
const consoleMarkup = `</pre><img class=planted src=x onerror=document.title=1><script class=planted>document.title=1</script>`

// One browser serves all the steps, since starting it costs more than they do.
func TestConsole(t *testing.T) {
	t.Parallel()
	browser := rig.NewBrowser(t)
	var shop *app
	shop = newApp(t, func(body string) int {
		if strings.Contains(body, "once") && count(shop.Seen(), body) == 1 {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	flow := fmt.Sprintf(consoleFlow, shop.URL)
	d := rig.NewSite(t, flow).Start()
	d.Client = client.New(d.API, "open-sesame")
	home := "http://" + d.API + "/"

	step := func(name string, run func(*testing.T, *rig.Browser)) {
		passed := t.Run(name, func(t *testing.T) {
			b := browser.For(t)
			run(t, b)
			for _, complaint := range b.Complaints() {
				if !strings.Contains(complaint, home+"v1/") || !strings.Contains(complaint, "Failed to load resource") {
					t.Errorf("the browser logged: %s", complaint)
				}
			}
		})
		if !passed {
			t.FailNow()
		}
	}
	inert := func(t *testing.T, b *rig.Browser) {
		t.Helper()
		if got := b.Eval(`document.querySelectorAll(".planted").length + " " + document.title.includes("flowd")`); got != "0 true" {
			t.Errorf("markup was not shown as text: %s", got)
		}
	}

	step("the token is asked for", func(t *testing.T, b *rig.Browser) {
		b.Open(home)
		b.Click("input[name=token]")
		b.Press("open" + rig.KeyEnter)
		b.See("main", "That token was not accepted")
		b.Press("-sesame" + rig.KeyEnter)
		b.See(".graph", "orders", "price", "hourly")
		sameLines(t, []string{b.Eval(`document.querySelectorAll(".graph .edge").length`)}, []string{"4"})
	})

	step("messages are browsed, with markup as text", func(t *testing.T, b *rig.Browser) {
		d.Publish("queue.priced", control.Outgoing{ID: "<b class=planted>", Body: []byte(consoleMarkup + "\u202e"), Headers: api.Headers{{Name: "note", Value: consoleMarkup}}})
		d.Publish("queue.priced", control.Outgoing{Body: []byte(`{"n":12345678901234567890,"s":"a, {b}"}`), Headers: api.Headers{{Name: "region", Value: "eu"}}})
		d.Publish("queue.priced", control.Outgoing{Body: []byte{0xff, 0, 'A'}})
		b.See(`.node[title="queue.priced"]`, "3 waiting")
		b.Press("3")
		b.See(".payload", consoleMarkup+`\u202e`)
		b.See(".facts", consoleMarkup, "<b class=planted>")
		inert(t, b)
		b.Click(".picker tbody tr")
		b.Press(rig.KeyDown)
		b.See(".payload", "{\n  \"n\": 12345678901234567890,\n  \"s\": \"a, {b}\"\n}")
		b.Press(rig.KeyDown)
		b.See(".payload", "ff 00 41")
		b.Press("/region =" + rig.KeyEnter)
		b.See(".failure", "selector")
		b.Press("'eu'" + rig.KeyEnter)
		b.See(".footnote", "1 message,")
	})

	step("the tap shows what each handler changed", func(t *testing.T, b *rig.Browser) {
		b.Open(home + "#/tap?of=listener.price")
		b.See("#tap-state", "live")
		d.Send("queue.orders", `{"note":"`+consoleMarkup+`","token":"open-sesame"}`)
		b.See(".steps summary", "http", "set", "queue.priced")
		if added := strings.TrimSpace(b.See(".payload ins", "tax")); added != `"tax": 19` {
			t.Errorf("marked as added: %q", added)
		}
		b.See(".comparison .sheet:first-child", consoleMarkup, "(sensitive)")
		inert(t, b)
		b.Click(".picker tbody tr")
		b.See("#tap-state", "paused")
	})

	step("dead letters are replayed and discarded", func(t *testing.T, b *rig.Browser) {
		d.Send("queue.orders", `{"fails":"once"}`)
		d.Send("queue.bad", `{"why":"`+consoleMarkup+`"}`)
		b.See("nav .badge", "2")
		b.Open(home + "#/dead-letters?of=listener.price")
		b.See(".detail .failure", "422")
		b.Click(".detail button.primary")
		b.See(".notice", "Replayed 1 dead letter.")
		rig.Eventually(t, "the replay to reach the app", func() bool { return count(shop.Accepted(), `{"fails":"once"}`) == 1 })

		b.Open(home + "#/dead-letters")
		b.See(".detail .failure", consoleMarkup)
		inert(t, b)
		b.Click(`[aria-label^="Discard all"]`)
		b.Press(rig.KeyEscape)
		if left := d.DeadLetters(""); len(left) != 1 {
			t.Fatalf("after cancelling, the dead letters are %v", left)
		}
		b.Click(`[aria-label^="Discard all"]`)
		b.Press(rig.KeyTab + rig.KeyEnter)
		b.See("main", "There are no dead letters.")
	})

	step("a listener is stopped and started by keyboard", func(t *testing.T, b *rig.Browser) {
		b.Press("1")
		b.See(".graph", "refuse")
		b.Press("/" + "refuse")
		b.See(".graph:not(:has(.node:nth-of-type(3)))", "bad")
		b.Press(rig.KeyTab + rig.KeyTab + rig.KeyRight + rig.KeyEnter)
		b.See(".detail", "listener.refuse", consoleMarkup)
		inert(t, b)
		b.Press(rig.KeyTab + rig.KeyTab + rig.KeyEnter)
		b.See("dialog[open]", "Stop listener.refuse?")
		b.Press(rig.KeyTab + rig.KeyEnter)
		b.See(`.node[title="listener.refuse"]`, "stopped")
		if state := d.Status().Listeners["refuse"].State; state != control.OwnerStopped {
			t.Errorf("it is %s", state)
		}
		b.See(`button:focus[aria-disabled=false]`, "Start")
		b.Press(rig.KeyEnter)
		d.Await("it to run", func(s control.Status) bool { return s.Listeners["refuse"].State == control.OwnerRunning })
	})

	step("a trigger shows its next firing, and is fired", func(_ *testing.T, b *rig.Browser) {
		b.Press("6")
		b.See("tbody", "every 1h", "in 5")
		b.Click(`[aria-label="Fire now trigger.hourly"]`)
		b.Click("dialog[open] .primary")
		d.Await("the firing", func(s control.Status) bool { return s.Queues["ticks"].Depth == 1 })
	})

	step("charts show what came before the page", func(t *testing.T, b *rig.Browser) {
		b.Open("about:blank")
		b.Open(home)
		b.See(".totals .gauge:has(.spark.depth polyline)", "Waiting")
		colours := map[string]bool{}
		for _, theme := range []string{"light", "dark"} {
			b.Click("#theme")
			b.See("#theme", theme)
			colours[b.Eval("getComputedStyle(document.body).backgroundColor")] = true
		}
		if len(colours) != 2 {
			t.Errorf("the themes' backgrounds: %v", colours)
		}
	})

	step("a failed reload is shown, and a good one adds 100 listeners", func(t *testing.T, b *rig.Browser) {
		reload := func(more string) {
			d.Write("flow.hcl", flow+more)
			rig.Must(t, d.Process().Signal(syscall.SIGHUP))
		}
		reload(`listener "broken" { from = queue.nowhere }`)
		b.See(".banner", "failed", "nowhere")
		b.Click(".banner summary")
		b.See(".banner", "The queues are")

		more := "listener \"tenant\" {\nfor_each = [for n in range(50) : \"t${n}\"]\nfrom = queue.bad\nhandler \"stdout\" {}\n}\n"
		for n := range 50 {
			more += fmt.Sprintf("listener \"copy_%d\" {\nfrom = queue.ticks\nauto_start = false\nhandler \"send\" { to = queue.orders }\n}\n", n)
		}
		reload(more)
		b.See("#app:not(:has(.banner)) .graph", "copy_49", "× 50")
		b.Click(`.node[title="listener.tenant"]`)
		b.Click(".detail .buttons button")
		b.See(".graph", "tenant.t49")
		const flaws = `((nodes) => nodes.length + " nodes, overlapping: " + nodes.filter((a) => nodes.some((b) => a !== b &&
				a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length
			)([...document.querySelectorAll(".node")].map((node) => node.getBoundingClientRect())) +
			", names cut: " + [...document.querySelectorAll(".node .name")].filter((name) => name.scrollWidth > name.clientWidth).length`
		sameLines(t, []string{b.Eval(flaws)}, []string{"107 nodes, overlapping: 0, names cut: 0"})
		b.Press("2")
		b.See(".page h2", "103")

		b.Open(home + "#/flows?select=listener.copy_7")
		b.See(".detail", "queue.ticks")
		reload("")
		b.See(".detail", "not in the running configuration")
	})

	step("the page calls only its daemon, and says when that is gone", func(t *testing.T, b *rig.Browser) {
		if others := b.Eval(`performance.getEntriesByType("resource").map((e) => e.name).filter((url) => !url.startsWith(arguments[0]))`, home); others != "" {
			t.Errorf("it asked for %s", others)
		}
		b.Open(home + "#/tap?of=queue.orders")
		b.See("#tap-state", "live")
		d.Stop()
		b.See(".banner", "No contact")
		b.See(".failure", "flowd is stopping")
	})

	contains(t, browser.Eval(`await Promise.try(() => { document.body.innerHTML = "<b>" }).catch(String)`), "TrustedHTML")
	contains(t, browser.Eval(`await fetch(arguments[0]).catch(String)`, shop.URL), "Failed to fetch")
	contains(t, strings.Join(browser.Complaints(), "\n"), "connect-src 'self'")
}
