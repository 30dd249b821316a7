package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// fact is an attribute of msg, error or a result.
type fact struct {
	name string
	read evaluator
}

// readFacts returns all the facts as an object. A body that is not JSON is
// null there, so that can(result.x) holds for any result.
func readFacts(f *frame, facts []fact) (Value, error) {
	object := newObject(len(facts))
	for _, fact := range facts {
		v, err := fact.read(f)
		if err != nil && (fact.name != "body" || isLimit(err)) {
			return Value{}, err
		}
		object.put(fact.name, v)
	}
	return object.asObject(), nil
}

func messageFacts() []fact {
	message := func(name string, read func(*api.Message) Value) fact {
		return fact{name, func(f *frame) (Value, error) { return read(&f.scope.Message), nil }}
	}
	origin := func(name string, read func(*api.Origin) Value) fact {
		return message(name, func(m *api.Message) Value {
			if m.Origin == nil {
				return Value{}
			}
			return read(m.Origin)
		})
	}
	return []fact{
		message("id", func(m *api.Message) Value { return textOrNull(m.ID) }),
		message("timestamp", func(m *api.Message) Value { return timeOrNull(m.Timestamp) }),
		message("attempt", func(m *api.Message) Value { return Int(int64(m.Attempt)) }),
		message("redelivered", func(m *api.Message) Value { return Bool(m.Redelivered) }),
		message("destination", func(m *api.Message) Value { return textOrNull(m.Destination) }),
		message("priority", func(m *api.Message) Value { return Int(int64(m.Priority)) }),
		message("correlation_id", func(m *api.Message) Value { return textOrNull(m.CorrelationID) }),
		message("reply_to", func(m *api.Message) Value { return textOrNull(m.ReplyTo) }),
		message("expires_at", func(m *api.Message) Value { return timeOrNull(m.ExpiresAt) }),
		origin("remote_addr", func(o *api.Origin) Value { return textOrNull(o.RemoteAddr) }),
		origin("method", func(o *api.Origin) Value { return textOrNull(o.Method) }),
		origin("path", func(o *api.Origin) Value { return textOrNull(o.Path) }),
		origin("params", func(o *api.Origin) Value { return requestValues(o, o.Params) }),
		origin("query", func(o *api.Origin) Value { return requestValues(o, o.Query) }),
		origin("file", func(o *api.Origin) Value { return textOrNull(o.File) }),
		origin("line", func(o *api.Origin) Value {
			if o.Line == 0 {
				return Value{}
			}
			return Int(o.Line)
		}),
	}
}

func textOrNull(text string) Value {
	if text == "" {
		return Value{}
	}
	return String(text)
}

func timeOrNull(moment time.Time) Value {
	if moment.IsZero() {
		return Value{}
	}
	return String(moment.UTC().Format(time.RFC3339Nano))
}

// requestValues is an object, perhaps empty, for any HTTP request.
func requestValues(origin *api.Origin, values map[string]string) Value {
	if values == nil && origin.Method == "" {
		return Value{}
	}
	object := newObject(len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		object.put(key, String(values[key]))
	}
	return object.asObject()
}

func headerObject(headers api.Headers) Value {
	object := newObject(len(headers))
	object.anyCase = true
	for _, header := range headers {
		object.keys, object.items = append(object.keys, header.Name), append(object.items, String(header.Value))
	}
	return object.asObject()
}

func errorFacts() []fact {
	of := func(name string, read func(*model.Fault) string) fact {
		return fact{name, func(f *frame) (Value, error) {
			if f.scope.Error == nil {
				return Value{}, errors.New("error is set only in on_error")
			}
			return textOrNull(read(f.scope.Error)), nil
		}}
	}
	return []fact{
		of("message", func(e *model.Fault) string { return e.Message }),
		of("handler", func(e *model.Fault) string { return e.Handler }),
	}
}

func resultFacts(name string) []fact {
	absent := fmt.Errorf("result.%s is not set, as its handler did not run; if it is optional, use try(…, default)", name)
	of := func(attribute string, read func(*frame, *model.Result) (Value, error)) fact {
		return fact{attribute, func(f *frame) (Value, error) {
			for i := len(f.scope.Results) - 1; i >= 0; i-- {
				if result := &f.scope.Results[i]; result.Name == name {
					return read(f, result)
				}
			}
			return Value{}, absent
		}}
	}
	bodyPath := "result." + name + ".body"
	return []fact{
		of("body", func(f *frame, r *model.Result) (Value, error) { return f.readJSON(bodyPath, r.Body) }),
		of("text", func(_ *frame, r *model.Result) (Value, error) { return String(asString(r.Body)), nil }),
		of("headers", func(_ *frame, r *model.Result) (Value, error) { return headerObject(r.Headers), nil }),
		of("status", func(_ *frame, r *model.Result) (Value, error) { return Int(int64(r.Status)), nil }),
	}
}

func (f *frame) readResults() (Value, error) {
	object := newObject(len(f.scope.Results))
	for _, result := range f.scope.Results {
		v, err := readFacts(f, resultFacts(result.Name))
		if err != nil {
			return v, err
		}
		object.put(result.Name, v)
	}
	return object.asObject(), nil
}
