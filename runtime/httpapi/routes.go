package httpapi

import (
	_ "embed"
	"net/http"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

//go:embed openapi.yaml
var openAPI string

// route is one operation of openapi.yaml.
type route struct {
	pattern string
	serve   func(*Server, *call) error
	// kind is that of the block that {name} names.
	kind string
	// query lists the parameters that the route takes. Any other is refused, as
	// is a body where none is taken: a mistyped filter must not purge everything.
	query []string
	body  bool
	// open routes need no token.
	open bool
}

func routes() []route {
	var (
		publish    = []string{"split", "offset"}
		receive    = []string{"max", "wait", "lease", "selector"}
		messages   = []string{"id", "selector", "subscription"}
		deadLetter = []string{"of", "id", "selector"}
		lease      = []string{"lease"}
	)
	all := []route{
		{pattern: "POST /v1/queues/{name}/receive", serve: (*Server).receive, kind: model.KindQueue, query: receive},
		{pattern: "POST /v1/topics/{name}/subscriptions/{subscription}/receive", serve: (*Server).receive, kind: model.KindTopic, query: receive},
		{pattern: "DELETE /v1/topics/{name}/subscriptions/{subscription}", serve: (*Server).unsubscribe, kind: model.KindTopic},
		{pattern: "POST /v1/receipts/{receipt}/ack", serve: (*Server).ack},
		{pattern: "POST /v1/receipts/{receipt}/nack", serve: (*Server).nack},
		{pattern: "POST /v1/receipts/{receipt}/extend", serve: (*Server).extend, query: lease},
		{pattern: "POST /v1/receipts/ack", serve: (*Server).ack, body: true},
		{pattern: "POST /v1/receipts/nack", serve: (*Server).nack, body: true},
		{pattern: "POST /v1/receipts/extend", serve: (*Server).extend, body: true, query: lease},
		{pattern: "GET /v1/dead-letters", serve: (*Server).deadLetters, query: deadLetter},
		{pattern: "DELETE /v1/dead-letters", serve: counted(control.Daemon.PurgeDeadLetters), query: deadLetter},
		{pattern: "POST /v1/dead-letters/replay", serve: counted(control.Daemon.Replay), query: deadLetter},
		{pattern: "DELETE /v1/orphans/{orphan...}", serve: (*Server).deleteOrphan},
		{pattern: "POST /v1/triggers/{name}/fire", serve: (*Server).fire, kind: model.KindTrigger},
		{pattern: "POST /v1/reload", serve: (*Server).reload},
		{pattern: "GET /v1/backup", serve: (*Server).backup},
		{pattern: "GET /v1/status", serve: (*Server).status},
		{pattern: "GET /v1/flows", serve: (*Server).flows},
		{pattern: "GET /v1/history", serve: (*Server).history},
		{pattern: "GET /v1/openapi.yaml", serve: (*Server).describe},
		{pattern: "GET /metrics", serve: (*Server).metrics},
		{pattern: "GET /healthz", serve: (*Server).healthy, open: true},
		{pattern: "GET /readyz", serve: (*Server).ready, open: true},
	}
	for _, kind := range []string{model.KindQueue, model.KindTopic} {
		path := "/v1/" + kind + "s/{name}/messages"
		all = append(all,
			route{pattern: "POST " + path, serve: (*Server).publish, kind: kind, query: publish, body: true},
			route{pattern: "GET " + path, serve: (*Server).browse, kind: kind, query: messages},
			route{pattern: "DELETE " + path, serve: counted(control.Daemon.Purge), kind: kind, query: messages},
		)
	}
	for _, kind := range []string{model.KindListener, model.KindSource, model.KindTrigger} {
		path := "/v1/" + kind + "s/{name}/"
		all = append(all,
			route{pattern: "POST " + path + "start", serve: (*Server).start, kind: kind},
			route{pattern: "POST " + path + "stop", serve: (*Server).stop, kind: kind},
		)
	}
	for _, kind := range []string{model.KindQueue, model.KindTopic, model.KindListener, model.KindSource, model.KindTrigger} {
		all = append(all, route{pattern: "GET /v1/" + kind + "s/{name}/tap", serve: (*Server).tap, kind: kind, query: []string{"selector", "rate"}})
	}
	return all
}

func (s *Server) handler(routes []route) *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			c := &call{w: w, r: r, bodies: &s.bodies}
			defer func() { s.bodies.Release(c.held) }()
			err := s.guard.admit(r, route.open)
			if err == nil {
				err = c.parse(&route)
			}
			if err == nil {
				err = route.serve(s, c)
			}
			if err != nil {
				s.fail(c, err)
			}
		})
	}
	return mux
}
