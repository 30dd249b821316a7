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
func postOrders(t *trial, address, path string, connections int, servers ...*process) (measured figures, err error) {
	requests := make([][]byte, t.count)
	for id := range requests {
		body := newOrder(id).json()
		requests[id] = fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, address, len(body), body)
	}
	times := make([]time.Duration, t.count)
	err = withConnections(address, connections, func(conns []net.Conn) error {
		began := time.Now()
		err := drive(conns, times, func(conn net.Conn) func(int) error {
			answers := bufio.NewReader(conn)
			return func(id int) error {
				if _, err := conn.Write(requests[id]); err != nil {
					return err
				}
				return readAnswer(answers)
			}
		})
		if err == nil {
			measured, err = throughput(t.count, began, servers...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return measured.withLatencies(times), nil
}

func withConnections(address string, count int, use func([]net.Conn) error) error {
	conns := make([]net.Conn, count)
	for i := range conns {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(10 * patience)); err != nil {
			return err
		}
		conns[i] = conn
	}
	return use(conns)
}

// drive times an exchange for each of times, on whichever connection is free.
// exchanger returns what does them on one connection, given their numbers.
func drive(conns []net.Conn, times []time.Duration, exchanger func(net.Conn) func(int) error) error {
	var taken atomic.Int64
	var group errgroup.Group
	for _, conn := range conns {
		group.Go(func() error {
			exchange := exchanger(conn)
			for i := int(taken.Add(1)) - 1; i < len(times); i = int(taken.Add(1)) - 1 {
				sent := time.Now()
				if err := exchange(i); err != nil {
					return err
				}
				times[i] = time.Since(sent)
			}
			return nil
		})
	}
	return group.Wait()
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
