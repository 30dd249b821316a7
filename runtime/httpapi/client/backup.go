package client

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// Backup returns a backup of the daemon, as it arrives. The caller closes it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	body, err := c.open(ctx, request{method: http.MethodGet, path: "/v1/backup"})
	if err != nil {
		return nil, err
	}
	return download{body, c}, nil
}

// download is an answer that blames the daemon if it breaks off.
type download struct {
	io.ReadCloser
	client *Client
}

func (d download) Read(into []byte) (int, error) {
	n, err := d.ReadCloser.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.client.broken(err)
	}
	return n, err
}
