package sdk_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

func TestSharedOpensOnceAndAgainAfterABreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var opened int
		var closed []int
		outcomes := []error{io.EOF, api.Ambiguity(io.EOF), nil, nil}
		shared := sdk.Share(func(context.Context) (int, error) {
			time.Sleep(time.Second)
			opened++
			return opened, outcomes[opened-1]
		}, func(n int) error { closed = append(closed, n); return nil })
		wantKind := func(ctx context.Context, want api.FailureKind, cause error) {
			_, err := shared.Get(ctx)
			if kind, _ := api.Classify(err); kind != want || !errors.Is(err, cause) {
				t.Errorf("got %v, which is %s; want %s", err, kind, want)
			}
		}
		wantKind(t.Context(), api.Unavailable, io.EOF)
		wantKind(t.Context(), api.Ambiguous, io.EOF)

		var users sync.WaitGroup
		for range 8 {
			users.Go(func() {
				if n, err := shared.Get(t.Context()); n != 3 || err != nil {
					t.Errorf("got %d, %v", n, err)
				}
			})
		}
		synctest.Wait()
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		wantKind(hurried, api.Unavailable, context.DeadlineExceeded)
		users.Wait()

		shared.Discard(3)
		n, err := shared.Get(t.Context())
		shared.Discard(3)
		if n != 4 || !slices.Equal(closed, []int{3}) {
			t.Errorf("after a break: got %d, and closed %v", n, closed)
		}
		if err = errors.Join(err, shared.Close(), shared.Close()); err != nil || !slices.Equal(closed, []int{3, 4}) {
			t.Errorf("closed %v: %v", closed, err)
		}
	})
}
