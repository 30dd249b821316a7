package main

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/model"
)

const (
	// progressDelay is how long a command runs before it shows a bar.
	progressDelay = 500 * time.Millisecond
	progressEvery = 100 * time.Millisecond
)

// progress shows on standard error how far a long command has got. It draws
// only at a terminal, and leaves nothing behind. Call stop before printing.
type progress struct {
	done atomic.Int64
	// count, if set, is asked in place of done.
	count atomic.Pointer[func() int64]
	// stop may be called more than once.
	stop func()
}

// showBytes starts a bar of bytes. total is 0 if it is not known.
func showBytes(cmd *cobra.Command, doing string, total int64) *progress {
	return showProgress(cmd, doing, total, progressbar.OptionShowCount(), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
}

// showCount starts a bar of things, such as "messages". total is 0 if it is not known.
func showCount(cmd *cobra.Command, doing, things string, total int64) *progress {
	return showProgress(cmd, doing, total, progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString(things))
}

// showPrinted starts a bar of the messages that a command prints, if they go to
// a file. Those in a pipe may end up at the terminal, where a bar is in the way.
func showPrinted(cmd *cobra.Command, total int64) *progress {
	bar := showCount(cmd, "Writing", "messages", total)
	if regularSize(cmd.OutOrStdout()) < 0 {
		bar.stop()
	}
	return bar
}

// showWork starts a bar of the messages that the engine's chains have finished,
// unless the flows may use the terminal themselves.
func showWork(cmd *cobra.Command, e *engine.Engine) (stop func()) {
	for _, owner := range e.Definition().Owners {
		prints := false
		model.Walk(owner.Handlers(), func(handler *model.Handler) { prints = prints || handler.Type == "stdout" })
		if prints && regularSize(cmd.OutOrStdout()) < 0 || owner.Type == "stdin" && isTerminal(cmd.InOrStdin()) {
			return func() {}
		}
	}
	bar := showCount(cmd, "Working", "messages", 0)
	bar.count.Store(new(e.Processed))
	return bar.stop
}

// overBar is a terminal on which a bar may stand. Each line takes its place,
// and the bar is drawn again below.
type overBar struct{ terminal io.Writer }

func (o overBar) Write(line []byte) (int, error) {
	_, err := o.terminal.Write(append([]byte("\r\x1b[K"), line...))
	return len(line), err
}

// regularSize returns the size of a regular file, and -1 for any other stream.
func regularSize(stream any) int64 {
	if file, ok := stream.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return -1
}

// showWait starts a spinner, for work that tells nothing until it ends.
func showWait(cmd *cobra.Command, doing string) *progress { return showProgress(cmd, doing, 0) }

func showProgress(cmd *cobra.Command, doing string, total int64, options ...progressbar.Option) *progress {
	if !isTerminal(cmd.ErrOrStderr()) {
		return &progress{stop: func() {}}
	}
	return drawProgress(cmd.ErrOrStderr(), doing, total, options...)
}

func drawProgress(terminal io.Writer, doing string, total int64, options ...progressbar.Option) *progress {
	if total <= 0 {
		total = -1
	}
	bar := progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(inert(doing)), progressbar.OptionSetWidth(15),
		progressbar.OptionShowTotalBytes(total > 0), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())...)
	bar.StartWithoutRender()
	p, stopping := new(progress), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		// A bar that cannot be drawn is no reason to fail the command.
		for pause := progressDelay; ; pause = progressEvery {
			select {
			case <-stopping:
				_ = bar.Clear()
				return
			case <-time.After(pause):
			}
			done := p.done.Load()
			if count := p.count.Load(); count != nil {
				done = (*count)()
			}
			if total > 0 {
				done = min(done, total-1) // A full bar would vanish while the work goes on.
			}
			_ = bar.Set64(done)
			bar.Describe(inert(doing)) // Draws a spinner, which has no count to change.
		}
	})
	p.stop = sync.OnceFunc(func() {
		close(stopping)
		drawing.Wait()
	})
	return p
}

func (p *progress) add(count int) { p.done.Add(int64(count)) }

// Write counts bytes, as for an io.TeeReader or io.MultiWriter.
func (p *progress) Write(data []byte) (int, error) {
	p.add(len(data))
	return len(data), nil
}
