package execcall

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

var negativeNumber = regexp.MustCompile(`^-[0-9]+(\.[0-9]+)?$`)

// interpreter is a program that takes a script as an argument.
type interpreter struct {
	name *regexp.Regexp
	// option stands before the script.
	option *regexp.Regexp
}

var interpreters = []interpreter{
	{regexp.MustCompile(`^((a|ba|da|k|z|fi|c|tc)?sh|(python|pypy)[0-9.]*)$`), regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)},
	{regexp.MustCompile(`^(perl|ruby|lua|luajit|Rscript|osascript)[0-9.]*$`), regexp.MustCompile(`^-[a-zA-Z]*[eE]$`)},
	{regexp.MustCompile(`^(node|nodejs|bun)$`), regexp.MustCompile(`^(-e|-p|-pe|--eval|--print)$`)},
	{regexp.MustCompile(`^php[0-9.]*$`), regexp.MustCompile(`^-r$`)},
	{regexp.MustCompile(`^(psql|mysql|mariadb)$`), regexp.MustCompile(`^(-c|-e|--command|--execute)$`)},
}

func fixed(word api.Template) bool { return len(word) == 1 }

// checkCommand looks at a command's outline, which is absent if even the
// number of its words depends on the message.
func checkCommand(command []api.Template) error {
	if len(command) == 0 || !fixed(command[0]) || command[0][0] == "" {
		return api.Invalid("command", "write a list that starts with a fixed program, such as [\"convert\", body.name]")
	}
	var option *regexp.Regexp
	script := false
	for _, word := range command {
		switch {
		case script && !fixed(word):
			return api.Invalid("command", "the message's text would be run as a script; pass it after the script, "+
				"as in [\"sh\", \"-c\", \"echo \\\"$1\\\"\", \"sh\", body.name]")
		case !fixed(word):
		case option != nil && option.MatchString(word[0]):
			script = true
		case !strings.HasPrefix(word[0], "-"):
			if script {
				option, script = nil, false
			}
			if i := slices.IndexFunc(interpreters, func(in interpreter) bool { return in.name.MatchString(filepath.Base(word[0])) }); i >= 0 {
				option = interpreters[i].option
			}
		}
	}
	return nil
}

// arguments joins the words after the program.
func arguments(command []api.Template) ([]string, error) {
	args := make([]string, 0, len(command))
	for i, word := range command[1:] {
		arg := strings.Join(word, "")
		if strings.ContainsRune(arg, 0) {
			return nil, fmt.Errorf("argument %d holds a zero byte", i+1)
		}
		if !fixed(word) && strings.HasPrefix(arg, "-") && word[0] == "" && !negativeNumber.MatchString(arg) && !slices.Contains(args, "--") {
			return nil, fmt.Errorf("argument %d comes from the message and starts with a dash, so it would be read as an option; "+
				"put \"--\" before it, or join it to its option, as in \"--name=${body.name}\"", i+1)
		}
		args = append(args, arg)
	}
	return args, nil
}
