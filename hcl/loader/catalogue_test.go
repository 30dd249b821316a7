package loader_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

type setSettings struct {
	Body    json.RawMessage    `json:"body" excludes:"text"`
	Text    *string            `json:"text" excludes:"body"`
	Headers map[string]*string `json:"headers"`
}

type sendSettings struct {
	To       string        `json:"to" refs:"queue,topic" flowd:"required" doc:"Where to send."`
	ReplyTo  string        `json:"reply_to" refs:"queue,topic"`
	Delay    time.Duration `json:"delay"`
	Priority *int          `json:"priority" min:"0" max:"9"`
}

type auth struct {
	Bearer *struct {
		Token string `json:"token" flowd:"required,secret"`
	} `json:"bearer"`
	Basic *struct {
		User string `json:"user" default:"admin"`
		PIN  int    `json:"pin" flowd:"secret"`
	} `json:"basic"`
}

type httpSettings struct {
	URL    api.Template    `json:"url" flowd:"required"`
	Method string          `json:"method" default:"POST" enum:"GET,POST" flowd:"fixed"`
	Auth   *auth           `json:"auth" flowd:"choice"`
	Logins map[string]auth `json:"logins"`
	Rules  []struct {
		Status int `json:"status" flowd:"required"`
	} `json:"rule"`
}

func (s *httpSettings) Check() error {
	var problems []error
	if len(s.URL) > 0 && !strings.HasPrefix(s.URL[0], "http") {
		problems = append(problems, api.Invalid("url", "%s does not start with http", s.URL[0]))
	}
	if s.Auth != nil && s.Auth.Bearer != nil && strings.Contains(s.Auth.Bearer.Token, " ") {
		problems = append(problems, api.Invalid("auth.token", "%q has a space", s.Auth.Bearer.Token))
	}
	for i, rule := range s.Rules {
		if rule.Status < 100 {
			problems = append(problems, api.Invalid(fmt.Sprintf("rule.%d.status", i), "it is no status"))
		}
	}
	if s.Method == http.MethodGet && len(s.Rules) > 0 {
		problems = append(problems, errors.New("a GET has no rules"))
	}
	return errors.Join(problems...)
}

type codec struct {
	Lines *struct {
		MaxFrame api.Size `json:"max_frame" default:"1KiB"`
	} `json:"lines"`
	Fixed *struct {
		Length int `json:"length" flowd:"required" doc:"The bytes in a frame."`
	} `json:"fixed"`
}

type streamSettings struct {
	Paths []string `json:"paths" flowd:"path"`
	Codec codec    `json:"codec" flowd:"choice" default:"lines"`
}

type tcpSettings struct {
	IdleTimeout time.Duration `json:"idle_timeout"`
}

type rememberSettings struct {
	Scope string `json:"scope" default:"owner" enum:"owner,connection" flowd:"fixed"`
}

type timerSettings struct {
	Every time.Duration `json:"every" flowd:"required" min:"1ms"`
}

type watchSettings struct {
	timerSettings
	ForEach bool `json:"foreach"`
}

type vaultSettings struct {
	DSN  string `json:"dsn" flowd:"required,secret" doc:"Where the vault is."`
	Pool int    `json:"pool" default:"2"`
}

func (s *vaultSettings) Check() error {
	if s.Pool > 8 {
		return api.Invalid("pool", "it is too large for %s", s.DSN)
	}
	return nil
}

type selectorError int

func (e selectorError) Error() string { return "a ? cannot stand here" }
func (e selectorError) Column() int   { return int(e) }

func describe[C any](name string) api.Component { return api.Describe[C](api.Spec{Name: name}) }

func catalogue() model.Catalogue {
	return model.Catalogue{
		Handlers: []api.Component{describe[setSettings]("set"), describe[sendSettings]("send"), describe[httpSettings]("http"), describe[struct{}]("recover"),
			describe[struct{}]("close"), describe[rememberSettings]("remember")},
		Sources:  []api.Component{describe[streamSettings]("file"), describe[streamSettings]("stdin"), describe[struct{}]("http"), describe[tcpSettings]("tcp"), describe[struct{}]("udp")},
		Triggers: []api.Component{describe[timerSettings]("timer")},
		Plugin:   offer,
		CheckSelector: func(selector string) error {
			if before, _, found := strings.Cut(selector, "?"); found {
				return selectorError(len([]rune(before)) + 1)
			}
			return nil
		},
	}
}

func offer(plugin *model.Plugin) (*api.Offer, error) {
	switch plugin.Command[0] {
	case "flowd-plugin-vault":
		return &api.Offer{
			Config:   describe[vaultSettings](""),
			Handlers: []api.HandlerType{{Component: describe[setSettings]("seal")}},
			Sources:  []api.SourceType{{Component: describe[watchSettings]("watch")}},
		}, nil
	case "flowd-plugin-greedy":
		return &api.Offer{
			Handlers: []api.HandlerType{{Component: describe[struct {
				Timeout int `json:"timeout"`
			}]("take")}},
			Sources: []api.SourceType{{Component: describe[struct {
				Phase int `json:"phase"`
			}]("give")}},
		}, nil
	}
	return nil, fmt.Errorf("%s said:\n\x1b[2Jno", plugin.Command[0])
}
