package httpapi

import (
	"errors"
	"io"
	"testing"

	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/fakedaemon"
)

func TestABackupThatFailsMidwayDoesNotEndAsAWholeOne(t *testing.T) {
	for failure, want := range map[error]error{nil: nil, errors.New("the disk broke"): client.ErrNoAnswer} {
		_, caller := serve(t, &fakedaemon.Daemon{ListError: failure}, Options{})
		body, err := caller.Backup(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if n, err := io.Copy(io.Discard, body); !errors.Is(err, want) || err == nil && n != 1<<20 {
			t.Errorf("with the failure %v, %d bytes came and then %v", failure, n, err)
		}
		body.Close()
	}
}
