package httpsource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/handler/httpheader"
)

// refusalWait is how long a refused client may go on sending. net/http reads
// what is left of a small body, so that the connection can be used again.
const refusalWait = time.Second

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	values := []string{contentType, "nosniff"}
	header := w.Header()
	header["Content-Type"], header["X-Content-Type-Options"] = values[:1:1], values[1:]
	w.WriteHeader(status)
	_, _ = w.Write(body) // The client has gone, or the status allows no body.
}

func writeAccepted(w http.ResponseWriter, id string) {
	body, _ := json.Marshal(struct { // A string always encodes.
		ID string `json:"id"`
	}{id})
	write(w, http.StatusAccepted, httpheader.JSON, append(body, '\n'))
}

func writeError(w http.ResponseWriter, status int, text string) {
	body, _ := json.Marshal(map[string]string{"error": fmt.Sprintf("%.1000s", text)})
	write(w, status, httpheader.JSON, append(body, '\n'))
}

// turnAway answers a request that reaches no chain.
func turnAway(w http.ResponseWriter, status int, text string) {
	client, now := http.NewResponseController(w), time.Now()
	_, _ = client.SetReadDeadline(now.Add(refusalWait)), client.SetWriteDeadline(now.Add(refusalWait+stopGrace))
	writeError(w, status, text)
}

func writeFailure(w http.ResponseWriter, err error) {
	kind, wait := api.Classify(err)
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, control.ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, control.ErrFull):
		status = http.StatusTooManyRequests
	case errors.Is(err, control.ErrInvalid):
		status = http.StatusBadRequest
	case kind == api.Rejected:
		status = http.StatusUnprocessableEntity
	case kind == api.Unavailable || errors.Is(err, control.ErrStopping) || errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	case kind == api.Ambiguous && errors.Is(err, context.DeadlineExceeded):
		status = http.StatusGatewayTimeout
	case kind == api.Ambiguous:
		status = http.StatusBadGateway
	}
	if wait > 0 || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(wait.Seconds())))))
	}
	writeError(w, status, err.Error())
}

// writeReply answers with a chain's reply to a request that had the headers asked.
func writeReply(w http.ResponseWriter, reply *api.Message, asked api.Headers) {
	status := reply.Status
	if status == 0 {
		status = http.StatusOK
	} else if status < 200 || status > 599 {
		writeError(w, http.StatusInternalServerError, fmt.Sprintf("the reply's status, %d, is not from 200 to 599", status))
		return
	}
	header := w.Header()
	for _, h := range reply.Headers {
		name := http.CanonicalHeaderKey(h.Name)
		if value, ok := asked.Get(name); httpheader.HopByHop(name) || ok && value == h.Value && !echoes(name, value, reply) {
			continue
		}
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(h.Value) {
			clear(header)
			writeError(w, http.StatusInternalServerError, fmt.Sprintf("the reply's header %.100q holds characters that HTTP does not allow", h.Name))
			return
		}
		header[name] = []string{h.Value}
	}
	contentType := header.Get("Content-Type")
	if contentType == "" {
		contentType = httpheader.ContentType(reply.Body)
	}
	header.Set("Content-Length", strconv.Itoa(len(reply.Body)))
	write(w, status, contentType, reply.Body)
}

// echoes reports whether a header that the chain left as the request had it
// belongs in the answer. Most do not: they describe the request, and a proxy
// may have added some that the caller is not meant to see.
func echoes(name, value string, reply *api.Message) bool {
	switch name {
	case "X-Request-Id", "X-Correlation-Id":
		return true
	case "Content-Encoding":
		return compressed(reply)
	case "Content-Type":
		// The caller's type stands while it may still be true, and no browser would run it.
		value = strings.ToLower(value)
		if strings.Contains(value, "html") || strings.Contains(value, "svg") || strings.Contains(value, "script") {
			return false
		}
		return compressed(reply) || strings.Contains(value, "json") == codec.IsJSON(reply.Body)
	}
	return false
}

// compressed is false where the chain has put text in place of a compressed
// body, and left the header.
func compressed(reply *api.Message) bool {
	_, encoded := reply.Headers.Get("Content-Encoding")
	return encoded && !utf8.Valid(reply.Body)
}
