package rig

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/flowd/flowd/tests/need"
)

// The keys that Browser.Press knows besides characters, by WebDriver's codes.
const (
	KeyTab    = "\ue004"
	KeyEnter  = "\ue007"
	KeyEscape = "\ue00c"
	KeyRight  = "\ue014"
	KeyDown   = "\ue015"
)

// Browser is a headless Chromium, driven over WebDriver.
type Browser struct {
	T      testing.TB
	url    string
	client http.Client
}

type object = map[string]any

// NewBrowser starts a browser, which ends with the test. Without Chromium the
// test is skipped or, if CI is set, fails.
func NewBrowser(t testing.TB) *Browser {
	t.Helper()
	need.Program(t, "chromedriver", "chromium chromium-driver")
	profile := t.TempDir()
	var log output
	driver := exec.Command("chromedriver", "--port=0")
	driver.Stdout, driver.SysProcAttr = &log, &syscall.SysProcAttr{Setpgid: true}
	Must(t, driver.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL)
		_ = driver.Wait() // It was killed.
	})
	var port []string
	Eventually(t, "chromedriver to start", func() bool {
		port = regexp.MustCompile(`successfully on port (\d+)\.`).FindStringSubmatch(log.String())
		return port != nil
	})

	flags := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,900`)
	if flags = append(flags, "--user-data-dir="+profile); os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	b := &Browser{T: t, url: "http://127.0.0.1:" + port[1] + "/session"}
	b.client = http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	var session struct{ SessionID string }
	b.call(http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"args": flags},
		"goog:loggingPrefs":  object{"browser": "WARNING"},
		"timeouts":           object{"implicit": Patience.Milliseconds() / 2},
	}}}, &session)
	b.url += "/" + session.SessionID
	t.Cleanup(func() { b.call(http.MethodDelete, "", object{}, nil) })
	return b
}

// For returns the same browser, failing another test.
func (b *Browser) For(t testing.TB) *Browser { return &Browser{T: t, url: b.url, client: b.client} }

func (b *Browser) call(method, path string, arguments object, result any) {
	b.T.Helper()
	body, err := json.Marshal(arguments)
	Must(b.T, err)
	request, err := http.NewRequest(method, b.url+path, bytes.NewReader(body))
	Must(b.T, err)
	response, err := b.client.Do(request)
	Must(b.T, err)
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	Must(b.T, json.NewDecoder(response.Body).Decode(&answer))
	if response.StatusCode != http.StatusOK {
		b.T.Fatalf("WebDriver %s %s: %.600s", path, body, answer.Value)
	}
	if result != nil {
		Must(b.T, json.Unmarshal(answer.Value, result))
	}
}

// Open goes to a URL.
func (b *Browser) Open(url string) {
	b.T.Helper()
	b.call(http.MethodPost, "/url", object{"url": url}, nil)
}

// Eval returns the value of a JavaScript expression, which may await, as text.
func (b *Browser) Eval(expression string, args ...any) (text string) {
	b.T.Helper()
	script := "return (async () => String(" + expression + "))()"
	b.call(http.MethodPost, "/execute/sync", object{"script": script, "args": append([]any{}, args...)}, &text)
	return text
}

// See waits until the text of the elements that a CSS selector matches has each of the parts.
func (b *Browser) See(selector string, parts ...string) (text string) {
	b.T.Helper()
	seen := false
	defer func() {
		if !seen {
			b.T.Logf("the page says:\n%.3000s\n%q", b.Eval("document.body.innerText"), b.Complaints())
		}
	}()
	for _, part := range parts {
		Eventually(b.T, selector+" to show "+part, func() bool {
			text = b.Eval(`await new Promise((go) => setTimeout(go, 40)).then(() =>
				[...document.querySelectorAll(arguments[0])].map((e) => e.innerText).join("\n"))`, selector)
			return strings.Contains(text, part)
		})
	}
	seen = true
	return text
}

// Click waits for an element that a CSS selector matches, and clicks it.
func (b *Browser) Click(selector string) {
	b.T.Helper()
	var element map[string]string
	b.call(http.MethodPost, "/element", object{"using": "css selector", "value": selector}, &element)
	for _, id := range element {
		b.call(http.MethodPost, "/element/"+id+"/click", object{}, nil)
	}
}

// Press types keys wherever the focus is.
func (b *Browser) Press(keys string) {
	b.T.Helper()
	var strokes []object
	for _, key := range keys {
		strokes = append(strokes, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	b.call(http.MethodPost, "/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": strokes}}}, nil)
}

// Complaints returns what the browser has logged since the last call: script
// errors, breaches of the page's policy, and requests that failed.
func (b *Browser) Complaints() (all []string) {
	b.T.Helper()
	var entries []struct{ Message string }
	b.call(http.MethodPost, "/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		all = append(all, entry.Message)
	}
	return all
}
