package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// postOrders posts the trial's orders over connections that each await an answer
// before they send again. It shares the cores with the servers, so it makes its
// requests beforehand, and reads no more of an answer than it must.
func postOrders(t *trial, address, path string, connections int, servers ...*process) (figures, error) {
	requests := make([][]byte, t.count)
	for id := range requests {
		body := newOrder(id).json()
		requests[id] = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, address, len(body), body)
	}
	conns := make([]net.Conn, connections)
	for i := range conns {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(10 * patience)); err != nil {
			return nil, err
		}
		conns[i] = conn
	}

	var taken atomic.Int64
	var group errgroup.Group
	times := make([]time.Duration, t.count)
	began := time.Now()
	for _, conn := range conns {
		group.Go(func() error {
			answers := bufio.NewReader(conn)
			for id := taken.Add(1) - 1; id < int64(t.count); id = taken.Add(1) - 1 {
				sent := time.Now()
				if _, err := conn.Write(requests[id]); err != nil {
					return err
				}
				if err := readAnswer(answers); err != nil {
					return err
				}
				times[id] = time.Since(sent)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	measured, err := throughput(t.count, began, servers...)
	return measured.withLatencies(times), err
}

// readAnswer passes over an HTTP response, which must be a 2xx with a Content-Length.
func readAnswer(r *bufio.Reader) error {
	line, err := r.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte("HTTP/1.1 2")) {
		return fmt.Errorf("a post was answered with %q", bytes.TrimSpace(line))
	}
	length := -1
	for err == nil && len(line) > len("\r\n") {
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
			if length, err = strconv.Atoi(string(bytes.TrimSpace(value))); err != nil {
				break
			}
		}
		line, err = r.ReadSlice('\n')
	}
	if err == nil {
		_, err = r.Discard(length)
	}
	if err != nil {
		return fmt.Errorf("reading the answer to a post: %w", err)
	}
	return nil
}
