package host

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// explain adds to the error of a program that did not start what is wrong with
// its first line, which the system's own words do not point to.
func explain(path string, err error) error {
	file, openErr := os.Open(path)
	if openErr != nil {
		return err
	}
	defer file.Close()
	head, _ := bufio.NewReader(file).ReadSlice('\n')
	switch interpreter, isScript := strings.CutPrefix(string(head), "#!"); {
	case strings.HasPrefix(string(head), "\ufeff#!"):
		return fmt.Errorf("%w. It starts with a byte order mark, which hides its #! line: save it as UTF-8 without one", err)
	case isScript && strings.HasSuffix(interpreter, "\r\n"):
		return fmt.Errorf("%w. Its #! line ends in CRLF: save it with Unix line endings", err)
	case isScript && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w. The interpreter in its #! line, %q, is what is missing", err, strings.TrimSpace(interpreter))
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w. It is built for another system, or is a script that needs a #! line", err)
	}
	return err
}
