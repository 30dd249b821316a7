// Package selectors compares flowd's selectors with ActiveMQ's own evaluator,
// on generated selectors and messages.
package selectors

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/tests/need"
)

var seed = flag.Uint64("seed", 1, "seed of the generated selectors and messages")

func TestSelectorsAgreeWithActiveMQ(t *testing.T) {
	classPath := requireActiveMQ(t)
	g := generator{Rand: rand.New(rand.NewPCG(*seed, 0))}
	messages, ours := make([]message, 100), make([]*api.Message, 100)
	for i := range messages {
		messages[i] = g.message()
		ours[i] = messages[i].forFlowd(t)
	}
	cases := make([]testCase, 5000)
	for i := range cases {
		cases[i] = g.selector()
	}

	counts, compared, failures := map[byte]int{}, 0, 0
	for i, theirs := range askActiveMQ(t, classPath, messages, cases) {
		c := cases[i]
		if strings.HasPrefix(theirs, "refused") || len(theirs) != len(messages) {
			t.Fatalf("ActiveMQ on %q: %s", c.text, theirs)
		}
		evaluate := compile(t, c.text)
		for j, m := range messages {
			if !c.defined(m) {
				continue
			}
			compared++
			counts[theirs[j]]++
			if got := evaluate(ours[j]); got != theirs[j] {
				t.Errorf("%q is %c, but %c for ActiveMQ, on %q", c.text, got, theirs[j], m)
				failures++
				break
			}
		}
		if failures == 10 {
			t.FailNow()
		}
	}

	total := len(cases) * len(messages)
	t.Logf("compared %d of %d cases: %d true, %d false, %d unknown", compared, total, counts['T'], counts['F'], counts['U'])
	if compared < total*3/4 {
		t.Error("too many cases were left out")
	}
	for _, result := range []byte("TFU") {
		if counts[result] < compared/8 {
			t.Errorf("too few cases were %c", result)
		}
	}
}

// compile tells false from unknown by whether the selector's NOT matches.
func compile(t *testing.T, text string) func(*api.Message) byte {
	plain, err := selector.Parse(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	negated, err := selector.Parse("NOT (" + text + ")")
	if err != nil {
		t.Fatalf("NOT of %q: %v", text, err)
	}
	return func(m *api.Message) byte {
		switch {
		case plain.Matches(m):
			return 'T'
		case negated.Matches(m):
			return 'F'
		default:
			return 'U'
		}
	}
}

// forFlowd drops the properties' types.
func (m message) forFlowd(t *testing.T) *api.Message {
	whole := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	converted := new(api.Message)
	for _, p := range m {
		switch p.name {
		case "JMSPriority":
			converted.Priority = int(whole(p.value))
		case "JMSTimestamp":
			converted.Timestamp = time.UnixMilli(whole(p.value))
		case "JMSMessageID":
			converted.ID = p.value
		case "JMSCorrelationID":
			converted.CorrelationID = p.value
		default:
			converted.Headers = converted.Headers.With(p.name, p.value)
		}
	}
	return converted
}

// requireActiveMQ returns the class path of ActiveMQ's client.
func requireActiveMQ(t *testing.T) string {
	const packages = "default-jdk-headless libactivemq-java"
	need.Program(t, "java", packages)
	need.Program(t, "javac", packages) // Running a source file takes a JDK.
	var jars []string
	for _, name := range []string{"activemq-client", "geronimo-jms_1.1_spec", "hawtbuf", "slf4j-api", "slf4j-nop"} {
		jar := "/usr/share/java/" + name + ".jar"
		_, err := os.Stat(jar)
		need.Met(t, err, "ActiveMQ's client (apt-get install "+packages+")")
		jars = append(jars, jar)
	}
	return strings.Join(jars, string(os.PathListSeparator))
}

// askActiveMQ returns a line for each case, as testdata/Evaluate.java prints it.
func askActiveMQ(t *testing.T, classPath string, messages []message, cases []testCase) []string {
	var input, complaints bytes.Buffer
	for _, m := range messages {
		input.WriteString("message\n")
		for _, p := range m {
			fmt.Fprintf(&input, "set %s %x %x\n", p.kind, p.name, p.value)
		}
	}
	for _, c := range cases {
		fmt.Fprintf(&input, "selector %x\n", c.text)
	}
	java := exec.CommandContext(t.Context(), "java", "-Xmx256m", "-cp", classPath, "testdata/Evaluate.java")
	java.Stdin, java.Stderr = &input, &complaints
	output, err := java.Output()
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	if err != nil || len(lines) != len(cases) {
		t.Fatalf("java gave %d lines for %d selectors: %v\n%s", len(lines), len(cases), err, &complaints)
	}
	return lines
}
