package expr

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

func loadFunctions() []function {
	return []function{
		define("env(name string, default? string) string", "Reads an environment variable. One that is not set is an error, unless there is a default.", readEnv).with(atLoad),
		define("file(path string) string", "Reads a file, less any byte order mark. Text that the mark says is UTF-16 becomes UTF-8. A relative path starts at the flow file.",
			func(f *frame, args []Value) (Value, error) {
				data, err := readFile(f.load, args[0].text)
				return String(Unmarked(data)), err
			}).with(atLoad),
		define("sensitive(value any) any", "Gives the value, and keeps each string in it out of logs, errors, status and dead letters.",
			func(f *frame, args []Value) (Value, error) {
				if f.load.OnSecret != nil {
					for _, secret := range args[0].Strings() {
						f.load.OnSecret(secret)
					}
				}
				return args[0], nil
			}).with(atLoad | selects),
	}
}

// Unmarked returns a file's text without its byte order mark, and in UTF-8 if it
// was UTF-16. Binary data that only starts like UTF-16 stays as it is.
func Unmarked(data string) string {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().String(data)
	if err == nil && !strings.ContainsRune(text, utf8.RuneError) && !strings.ContainsRune(text, 0) {
		return text
	}
	return strings.TrimPrefix(data, byteOrderMark)
}

func readEnv(_ *frame, args []Value) (Value, error) {
	if text, ok := os.LookupEnv(args[0].text); ok {
		return String(text), nil
	}
	if len(args) > 1 {
		return args[1], nil
	}
	return Value{}, fmt.Errorf("the environment variable %q is not set; set it, or give a default as the second argument", args[0].text)
}

// readFile stops one byte past the limit on strings, which then refuses it.
func readFile(env *Env, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(env.Dir, path)
	}
	if env.OnRead != nil {
		env.OnRead(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxResult+int64(len(byteOrderMark))+1))
	return asString(data), err
}
