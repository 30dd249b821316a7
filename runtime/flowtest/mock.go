package flowtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/httpheader"
	"github.com/flowd/flowd/runtime/model"
)

// mock is a mock block that has been reached.
type mock struct {
	*model.Mock
	binder *api.Binder[model.Answer]
	used   int
}

func (r *run) addMock(declared *model.Mock) error {
	binder, err := api.NewBinder[model.Answer](declared.Answer)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mocks = append(r.mocks, &mock{Mock: declared, binder: binder})
	return err
}

// choose returns the answer of the first mock that has times left, else that of
// the latest without times, else nil. passed counts those that name the handler
// and do not answer.
func (s *standIn) choose(message *api.Message) (answer *model.Answer, passed int, err error) {
	r, scope := s.run, &model.Scope{Message: *message}
	r.mu.Lock()
	defer r.mu.Unlock()
	var chosen *mock
	for _, m := range r.mocks {
		if !s.declared.Named(m.Handler) || m.In != "" && m.In != s.owner {
			continue
		}
		if passed++; m.Times > 0 && m.used == m.Times {
			continue
		}
		if fits, err := holds(m.Condition, scope); err != nil {
			return nil, 0, err
		} else if !fits {
			continue
		}
		if chosen = m; m.Times > 0 {
			break
		}
	}
	if chosen == nil {
		return nil, passed, nil
	}
	chosen.used++
	args := make([]api.Arg, len(chosen.Args))
	for i, arg := range chosen.Args {
		if args[i], err = arg.Eval(scope); err != nil {
			return nil, 0, err
		}
	}
	answer, err = chosen.binder.Bind(args, nil)
	return answer, 0, err
}

func holds(condition model.Expr, scope *model.Scope) (bool, error) {
	if condition == nil {
		return true, nil
	}
	value, err := condition.Eval(scope)
	return string(value) == "true", err
}

// errAborted is what handlers get once the test has failed.
var errAborted = api.Unavailability(errors.New("the test has ended"), 0)

// answer returns a mock's answer or its failure, once its delay is over. It
// returns neither if the real handler is to run.
func (s *standIn) answer(ctx context.Context, message *api.Message) (*model.Answer, error) {
	answer, passed, err := s.choose(message)
	switch {
	case err != nil:
		s.run.abort(failf("a mock of %q failed: %v", s.declared.Name, err))
		return nil, errAborted
	case answer == nil && s.outside:
		s.run.abort(s.unmocked(message, passed))
		return nil, errAborted
	case answer == nil:
		return nil, nil
	}
	if answer.Delay > 0 {
		if err := pause(ctx, answer.Delay); err != nil {
			return nil, err
		}
	}
	switch {
	case answer.Fail != nil:
		return nil, errors.New(*answer.Fail)
	case answer.Reject != nil:
		return nil, api.Reject(errors.New(*answer.Reject))
	case answer.Unavailable != nil:
		return nil, api.Unavailability(errors.New(*answer.Unavailable), 0)
	}
	return answer, nil
}

func (s *standIn) unmocked(message *api.Message, passed int) *Failure {
	failure := failf("%s reached the handler %q at %s, which acts outside and has no mock", s.owner, s.declared.Name, s.declared.Pos)
	if passed > 0 {
		failure.with("Its mocks have used up their times, or their when is false.")
	}
	failure.with(fmt.Sprintf("Write mock %q {} before this step.", s.declared.Name))
	if strings.Contains(s.declared.Type, ".") {
		failure.with("A plugin's handler that only computes can say so with Pure in its spec, and then runs in tests.")
	}
	return failure.with("The message: " + s.run.excerpt(message.Body))
}

// payloadOf returns nil if neither is given.
func payloadOf(body []byte, text *string) []byte {
	if text != nil {
		return append([]byte{}, *text...)
	}
	return body
}

func withHeaders(headers api.Headers, more map[string]string) api.Headers {
	for _, name := range slices.Sorted(maps.Keys(more)) {
		headers = headers.With(name, more[name])
	}
	return headers
}

func headersOf(header http.Header) (headers api.Headers) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		headers = append(headers, api.Header{Name: name, Value: strings.Join(header[name], ", ")})
	}
	return headers
}

func httpHeader(headers map[string]string, body []byte) http.Header {
	header := http.Header{}
	if len(body) > 0 {
		header.Set("Content-Type", httpheader.ContentType(body))
	}
	for name, value := range headers {
		header.Set(name, value)
	}
	return header
}

// An http handler runs for real, so that its URL, its request and its reading
// of the status are tested. The mocks are its server.
type server struct{ *standIn }

// visit is a call of an http handler, as its server finds it in the context.
type visit struct {
	call *api.Call
	// failure is a mock's, whose kind the handler would not keep.
	failure error
}

type visitKey struct{}

func (s *standIn) exchange(ctx context.Context, call *api.Call) {
	v := &visit{call: call}
	s.real.Handle(context.WithValue(ctx, visitKey{}, v), []*api.Call{call})
	call.Err = cmp.Or(v.failure, call.Err)
}

func (s server) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	v := ctx.Value(visitKey{}).(*visit)
	httptrace.ContextClientTrace(ctx).GotConn(httptrace.GotConnInfo{})
	sent := *v.call.Message
	if sent.Body, sent.Headers = nil, headersOf(request.Header); request.Body != nil {
		sent.Body, _ = io.ReadAll(request.Body) // It is in memory.
	}
	s.note(v.call, event{message: sent, method: request.Method, url: request.URL.String()})
	answer, err := s.answer(ctx, v.call.Message)
	if err != nil {
		if ctx.Err() == nil {
			v.failure = err
		}
		return nil, err
	}
	body := payloadOf(answer.Body, answer.Text)
	return &http.Response{
		StatusCode: cmp.Or(answer.Status, http.StatusOK), Header: httpHeader(answer.Headers, body),
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}, nil
}
