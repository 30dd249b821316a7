package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// screen is where a command prints. What came from a message is inert there if
// it is a terminal, and exact if not.
type screen struct {
	io.Writer
	terminal bool
}

func newScreen(w io.Writer) screen { return screen{w, isTerminal(w)} }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// text returns a message's text as it is to be printed.
func (s screen) text(text string) string {
	if s.terminal {
		return inert(text)
	}
	return text
}

// json prints a value as a line of JSON.
func (s screen) json(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return s.line(strings.TrimSuffix(line.String(), "\n"))
}

func (s screen) line(text string) error {
	_, err := io.WriteString(s.Writer, s.text(text)+"\n")
	return err
}

// result prints a command's outcome: value under --json, else the sentence.
func result(cmd *cobra.Command, value any, sentence string) error {
	out := newScreen(cmd.OutOrStdout())
	if wantsJSON(cmd) {
		return out.json(value)
	}
	return out.line(sentence)
}

func jsonFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print JSON, an object a line") }

func wantsJSON(cmd *cobra.Command) bool { return cmd.Flag("json").Value.String() == "true" }

// printAll prints items, at most limit unless that is 0, and says how many:
// as JSON under --json, else with plain.
func printAll[Item any](cmd *cobra.Command, items iter.Seq2[Item, error], limit uint, plain func(screen, Item) error) (count uint, err error) {
	buffer := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	defer func() {
		if flushErr := buffer.Flush(); err == nil {
			err = flushErr
		}
	}()
	out := screen{buffer, isTerminal(cmd.OutOrStdout())}
	if wantsJSON(cmd) {
		plain = func(out screen, item Item) error { return out.json(item) }
	}
	bar := showPrinted(cmd, int64(limit))
	defer bar.stop()
	for item, err := range items {
		if bar.add(1); err == nil {
			err = plain(out, item)
		}
		if err != nil {
			return count, err
		}
		if count++; count == limit {
			break
		}
	}
	return count, nil
}

// inert escapes what a terminal would act on or reorder. The escapes of valid
// text are JSON's, so that a line of JSON keeps its meaning.
func inert(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r >= ' ' && r <= '~':
			out.WriteByte(text[0])
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// table aligns rows. It is for people, so its cells are inert in a pipe too.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = inert(fmt.Sprint(cell))
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// plural counts things, as "1 message" or "2 messages".
func plural(count int, thing string) string {
	if count == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", count, thing)
}

func yesFlag(cmd *cobra.Command) { cmd.Flags().BoolP("yes", "y", false, "do not ask first") }

// confirm returns nil if the user agrees to an action that cannot be undone.
func confirm(cmd *cobra.Command, action string) error {
	if cmd.Flag("yes").Value.String() == "true" {
		return nil
	}
	if !isTerminal(cmd.InOrStdin()) {
		return fmt.Errorf("this would %s, for good: add --yes to go ahead", action)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "This will %s, for good. Go ahead? [y/N] ", inert(action))
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// untilInterrupted returns a context that the first Ctrl-C or SIGTERM ends. A
// second one ends the process.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
