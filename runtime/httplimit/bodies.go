package httplimit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

const (
	// Small is the size of body that is not counted, and so never refused for
	// lack of room. The limit on connections bounds those.
	Small = 64 << 10
	// maxBodies is what the larger bodies of one server may take together.
	maxBodies api.Size = 256 << 20
)

// ErrBusy refuses a body that there is no room for now.
var ErrBusy = fmt.Errorf("the bodies of the requests in flight take the limit of %s; try again", maxBodies)

// Bodies counts the large bodies that one server holds. The zero value is ready.
type Bodies struct {
	// Trusting allocates a body's declared length at once. Else room is taken
	// as the bytes come, so that a caller cannot use it up by its word alone.
	Trusting bool

	held atomic.Int64
}

// Read reads a request's body, which the caller must Release once it has
// answered. One past limit gives an *http.MaxBytesError.
func (b *Bodies) Read(w http.ResponseWriter, request *http.Request, limit int64) ([]byte, error) {
	body, err := b.read(w, request, limit)
	if _, large := errors.AsType[*http.MaxBytesError](err); large || errors.Is(err, ErrBusy) {
		discard(w, request)
	}
	return body, err
}

// discard drops a refused body, if that is soon done. Many clients read no
// answer until they have sent all, and would see only a reset.
func discard(w http.ResponseWriter, request *http.Request) {
	const most, patience = 64 << 20, time.Second
	if request.ContentLength <= most && request.Header.Get("Expect") == "" {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience))
		_, _ = io.CopyN(io.Discard, request.Body, most)
	}
}

func (b *Bodies) read(w http.ResponseWriter, request *http.Request, limit int64) ([]byte, error) {
	length, in := request.ContentLength, io.Reader(request.Body)
	switch {
	case length > limit:
		return nil, &http.MaxBytesError{Limit: limit}
	case length < 0:
		// The spare byte lets a read find the end, or the excess.
		return b.gather(http.MaxBytesReader(w, request.Body, limit), 512, limit+1)
	case length <= Small || b.Trusting:
		return b.gather(in, length, length)
	}
	return b.gather(in, Small, length)
}

// gather reads to the end, or most bytes, into a buffer that doubles from size.
func (b *Bodies) gather(in io.Reader, size, most int64) (body []byte, err error) {
	for err == nil && int64(len(body)) < most {
		if len(body) == cap(body) {
			if body, err = b.grow(body, min(max(size, 2*int64(len(body))), most)); err != nil {
				break
			}
		}
		var n int
		n, err = in.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
	}
	// net/http gives io.ErrUnexpectedEOF for a body that is cut short.
	if err != nil && !errors.Is(err, io.EOF) {
		b.Release(body)
		return nil, err
	}
	return body, nil
}

func (b *Bodies) grow(body []byte, size int64) ([]byte, error) {
	if more := counted(size) - counted(int64(cap(body))); more > 0 && b.held.Add(more) > int64(maxBodies) {
		b.held.Add(-more)
		return body, ErrBusy
	}
	return append(make([]byte, 0, size), body...), nil
}

// Release gives back the room of a body, as Read returned it.
func (b *Bodies) Release(body []byte) {
	if size := counted(int64(cap(body))); size > 0 {
		b.held.Add(-size)
	}
}

func counted(size int64) int64 {
	if size <= Small {
		return 0
	}
	return size
}
