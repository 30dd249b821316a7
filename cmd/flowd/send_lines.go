package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/semaphore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// A chunk is the lines that are waiting, up to about these limits.
const (
	chunkLines = 4000
	chunkBytes = 2 << 20
)

func (s *sender) sendLines(cmd *cobra.Command, path string) error {
	input := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		input = file
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	bar := showBytes(cmd, "Sending", regularSize(input))
	if isTerminal(input) {
		bar.stop() // It would run over what is typed.
	}

	reader := &lineReader{lines: make(chan []byte, chunkLines), room: semaphore.NewWeighted(chunkBytes)}
	// A read of standard input cannot be interrupted, so after a failure this
	// goroutine is not waited for: it ends with the process.
	go reader.read(ctx, io.TeeReader(input, bar))
	stored, err := s.sendChunks(ctx, reader)
	bar.stop()
	switch {
	case err == nil:
		return result(cmd, wire.Counted{Count: stored}, fmt.Sprintf("Sent %s to %s.", plural(stored, "message"), s.to))
	case stored == 0:
		return err
	}
	return fmt.Errorf("stored the first %s, then: %w", plural(stored, "message"), err)
}

// sendChunks sends the reader's lines in order, and says how many are stored.
func (s *sender) sendChunks(ctx context.Context, reader *lineReader) (stored int, err error) {
	// A request in flight is finished even when interrupted, so the count is true.
	steady := context.WithoutCancel(ctx)
	most := chunkLines
	for {
		chunk, err := reader.next(ctx)
		if err != nil {
			return stored, err
		}
		if len(chunk) == 0 {
			if stored == 0 {
				// With nothing to send, a wrong name or address is still an error.
				err = s.daemon.PublishLines(steady, s.to, s.template, nil, 0)
			}
			return stored, err
		}
		for len(chunk) > 0 {
			part := chunk[:min(most, len(chunk))]
			publish := func() error { return s.daemon.PublishLines(steady, s.to, s.template, part, stored) }
			if len(part) == 1 {
				err = s.whileFull(ctx, publish)
			} else if err = publish(); errors.Is(err, control.ErrFull) || errors.Is(err, control.ErrTooLarge) {
				// A part is stored whole or not at all, so try how much of it fits.
				most = len(part) / 2
				continue
			}
			if errors.Is(err, client.ErrNoAnswer) {
				err = fmt.Errorf("%w; %s more may be stored (with --id, sending all again repeats none)", err, plural(len(part), "message"))
			}
			if err != nil {
				return stored, err
			}
			stored, chunk, most = stored+len(part), chunk[len(part):], min(2*most, chunkLines)
		}
	}
}

// lineReader reads ahead of the sender, by at most a chunk. Lines that come
// slowly are sent as they come, and lines that come fast go together.
type lineReader struct {
	lines chan []byte
	room  *semaphore.Weighted
	// err is set before lines is closed.
	err error
}

func weight(line []byte) int64 { return int64(min(len(line), chunkBytes)) }

func (r *lineReader) read(ctx context.Context, input io.Reader) {
	defer close(r.lines)
	scanner := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(input, 256<<10), unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, int(largestMessage)+len("\r\n"))
	scanner.Split(scanLongLines())
	for scanner.Scan() {
		line := bytes.Clone(scanner.Bytes())
		if len(line) == 0 {
			continue
		}
		if r.err = r.room.Acquire(ctx, weight(line)); r.err != nil {
			return
		}
		select {
		case r.lines <- line:
		case <-ctx.Done():
			r.err = ctx.Err()
			return
		}
	}
	if r.err = scanner.Err(); errors.Is(r.err, bufio.ErrTooLong) {
		r.err = fmt.Errorf("a line is longer than %s, which no message can be", largestMessage)
	}
}

// scanLongLines is bufio.ScanLines, but does not search the start of a long
// line again after each read.
func scanLongLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// next waits for a line, and returns it with those behind it. At the end of
// the input it returns none.
func (r *lineReader) next(ctx context.Context) (chunk [][]byte, err error) {
	var size int64
	for ctx.Err() == nil && (len(chunk) == 0 || (len(r.lines) > 0 && len(chunk) < chunkLines && size < chunkBytes)) {
		select {
		case line, open := <-r.lines:
			if !open && ctx.Err() == nil {
				return nil, r.err
			}
			chunk, size = append(chunk, line), size+weight(line)
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	r.room.Release(size)
	return chunk, nil
}
