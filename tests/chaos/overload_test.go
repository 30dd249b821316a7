package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

// overloadFlow has three ways in. Each ends at one worker that calls a slow app:
// through a hop that must push back, in order by key, and with retries.
const overloadFlow = `
queue "front" { %[1]s }
queue "back" { %[1]s }
topic "keyed" { %[1]s }
queue "posted" { %[1]s }
chain "app" {
  handler "http" { url = %[2]q }
}
listener "hop" {
  from     = queue.front
  delivery = "transacted"
  handler "send" {
    to    = queue.back
    delay = body.n %% 4 == 0 ? "3s" : "0s"
  }
}
listener "back" {
  from = queue.back
  handler "call" { chain = chain.app }
}
listener "keyed" {
  from     = topic.keyed
  order_by = body.n %% 3 == 0 ? body.n %% 100 : 0
  handler "call" { chain = chain.app }
}
source "http" "door" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.posted }
}
listener "posted" {
  from = queue.posted
  retry { delay = "100ms" }
  handler "fail" {
    when    = body.n %% 10 == 0 && msg.attempt == 1
    message = "once"
  }
  handler "call" { chain = chain.app }
}`

const (
	// appTime is how long the app takes for a message while it is slow.
	appTime = 200 * time.Millisecond
	// excess is how many messages each way in is sent in that time.
	excess = 10
)

// flood sends at a fixed rate, whatever the answers, and is also the app.
type flood struct {
	slow atomic.Bool

	mu sync.Mutex
	// owed has 1 for each message that was accepted, less 1 each time it came out.
	owed                      map[string]int
	offered, accepted, served int
	problems                  []string
}

func (f *flood) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // Half a body was never accepted.
	if f.slow.Load() {
		time.Sleep(appTime)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.owed[string(body)]--
	f.served++
}

// pour posts batches until ctx ends, and waits for the answers.
func (f *flood) pour(ctx context.Context, url string, batch int) {
	web := http.Client{Timeout: rig.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
	defer web.CloseIdleConnections()
	var posts sync.WaitGroup
	defer posts.Wait()
	began := time.Now()
	for sent := 0; sleep(ctx, time.Until(began.Add(appTime*time.Duration(sent)/excess))); sent += batch {
		var lines []string
		for n := sent; n < sent+batch; n++ {
			lines = append(lines, fmt.Sprintf(`{"n":%d,"way":%q,"padding":"%s"}`, n, url, strings.Repeat("x", 2000)))
		}
		posts.Go(func() {
			status := 0
			response, err := web.Post(url, "application/json", strings.NewReader(strings.Join(lines, "\n")))
			if err == nil {
				_, err = io.Copy(io.Discard, response.Body)
				status, _ = response.StatusCode, response.Body.Close()
			}
			f.answered(lines, status, err)
		})
	}
}

func (f *flood) answered(lines []string, status int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch f.offered += len(lines); status {
	case http.StatusAccepted:
		for _, line := range lines {
			f.owed[line]++
			f.accepted++
		}
	case http.StatusTooManyRequests:
	default:
		f.problems = append(f.problems, fmt.Sprintf("a request was answered with %d, %v", status, err))
	}
}

func TestUseLevelsOffUnderTenfoldOverload(t *testing.T) {
	t.Parallel()
	duration := size(*overload, time.Second, 10*time.Minute)
	t.Run("with limits", func(t *testing.T) {
		t.Parallel()
		// The destinations are full after a tenth of the time.
		overloadFor(t, duration, fmt.Sprint("max_messages = ", max(int(duration/appTime), excess)))
	})
	if *long {
		// With no limit the backlog must take disk, but nothing else.
		t.Run("without limits", func(t *testing.T) {
			t.Parallel()
			overloadFor(t, duration, "", disk)
		})
	}
}

func overloadFor(t *testing.T, duration time.Duration, limit string, mayRise ...gauge) {
	f := &flood{owed: map[string]int{}}
	f.slow.Store(true)
	app := httptest.NewServer(f)
	t.Cleanup(app.Close)
	d := rig.NewSite(t, fmt.Sprintf(overloadFlow, limit, app.URL)).Start()

	ctx, cancel := context.WithCancel(t.Context())
	var pouring sync.WaitGroup
	defer pouring.Wait()
	defer cancel()
	for url, batch := range map[string]int{
		d.API + "/v1/queues/front/messages?split=lines": 5,
		d.API + "/v1/topics/keyed/messages?split=lines": 5,
		d.Address("source.door"):                        1,
	} {
		pouring.Go(func() { f.pour(ctx, "http://"+url, batch) })
	}
	// A short run is over before anything could level off.
	if duration < time.Minute {
		time.Sleep(duration)
	} else {
		watch(d, duration, func(int) {}).require(t, mayRise...)
	}
	f.mu.Lock()
	t.Logf("in %s, %d messages were offered, %d accepted and %d handled", duration, f.offered, f.accepted, f.served)
	if duration >= time.Minute && (f.offered < 9*f.served || (limit == "") != (f.accepted == f.offered)) {
		t.Error("that was no tenfold overload, or the limits made no difference")
	}
	f.mu.Unlock()
	cancel()
	pouring.Wait()

	f.slow.Store(false)
	for left := f.accepted; left > 0; {
		before := left
		rig.Eventually(t, "the backlog to shrink", func() bool {
			time.Sleep(100 * time.Millisecond)
			s := d.Status()
			left = int(s.Queues["front"].Depth + s.Queues["back"].Depth + s.Topics["keyed"].Depth + s.Queues["posted"].Depth)
			return left < before
		})
	}
	d.AwaitEmpty("front", "back")
	d.Stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	for line, owed := range f.owed {
		if owed != 0 {
			f.problems = append(f.problems, fmt.Sprintf("%.80s is owed %d times", line, owed))
		}
	}
	if len(f.problems) > 0 {
		t.Errorf("%d problems, the first: %s", len(f.problems), f.problems[0])
	}
}
