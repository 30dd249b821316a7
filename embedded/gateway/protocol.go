package gateway

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// violation ends a connection. Clients know these texts, and act on them.
type violation string

func (v violation) Error() string { return string(v) }

const (
	errUnknownOperation violation = "Unknown Protocol Operation"
	errParser           violation = "Parser Error"
	errControlLine      violation = "Maximum Control Line Exceeded"
	errPayload          violation = "Maximum Payload Violation"
	errAuthorization    violation = "Authorization Violation"
	errConnections      violation = "Maximum Connections Exceeded"
)

const (
	maxControlLine = 4096
	maxHeaderBlock = 64 << 10
	headerVersion  = "NATS/1.0"
)

// operation is one thing that a client says.
type operation struct {
	verb string
	// subject is that of a PUB or SUB, and reply a PUB's.
	subject, reply string
	// sid names the subscription of a SUB or UNSUB.
	sid, group string
	// limit is how many messages an UNSUB's subscription ends after, in all.
	limit int
	// header and body are a PUB's. body is also the JSON of a CONNECT.
	header, body []byte
}

// readOperation reads the next operation. HPUB comes as PUB, with a header.
func readOperation(in *bufio.Reader, maxPayload int) (op operation, err error) {
	line, err := in.ReadSlice('\n')
	if len(line) > maxControlLine || errors.Is(err, bufio.ErrBufferFull) {
		return op, errControlLine
	} else if err != nil {
		return op, err
	}
	text := string(line)
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == '\t' || r == '\r' || r == '\n' })
	if len(words) == 0 {
		return op, errUnknownOperation
	}
	op.verb = strings.ToUpper(words[0])
	args, valid := words[1:], true
	switch op.verb {
	case "PING", "PONG":
	case "CONNECT":
		_, settings, _ := strings.Cut(text, words[0])
		op.body = []byte(settings)
	case "SUB":
		if valid = len(args) == 2 || len(args) == 3; valid {
			op.subject, op.group, op.sid = args[0], strings.Join(args[1:len(args)-1], ""), args[len(args)-1]
		}
	case "UNSUB":
		if valid = len(args) == 1; len(args) == 2 {
			op.limit, valid = count(args[1])
		}
		if valid {
			op.sid = args[0]
		}
	case "PUB", "HPUB":
		return op, op.readPublish(in, args, maxPayload)
	default:
		return op, errUnknownOperation
	}
	if !valid {
		return op, errParser
	}
	return op, nil
}

func count(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err == nil
}

func (op *operation) readPublish(in io.Reader, args []string, maxPayload int) error {
	sizes := 1
	if op.verb == "HPUB" {
		sizes = 2
	}
	names := len(args) - sizes
	if names != 1 && names != 2 {
		return errParser
	}
	total, valid := count(args[len(args)-1])
	header := 0
	if valid && sizes == 2 {
		header, valid = count(args[names])
	}
	if !valid || header > total {
		return errParser
	} else if total > maxPayload {
		return errPayload
	}
	data := make([]byte, total+len("\r\n"))
	if _, err := io.ReadFull(in, data); err != nil {
		return err
	} else if string(data[total:]) != "\r\n" {
		return errParser
	}
	op.verb, op.subject, op.reply = "PUB", args[0], strings.Join(args[1:names], "")
	op.header, op.body = data[:header:header], data[header:total:total]
	return nil
}

// parseHeader returns a header block's pairs, repeated names included. A status
// on its first line is a signal between a server and a client, and is left out.
func parseHeader(block []byte) (headers api.Headers, err error) {
	if len(block) == 0 {
		return nil, nil
	} else if len(block) > maxHeaderBlock {
		return nil, errors.New("the headers take more than 64KiB")
	}
	text, complete := strings.CutSuffix(string(block), "\r\n\r\n")
	if !complete || !strings.HasPrefix(text, headerVersion) {
		return nil, errors.New("the headers are not in the form of " + headerVersion)
	}
	for _, line := range strings.Split(text, "\r\n")[1:] {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, errors.New("a line of the headers has no colon")
		}
		headers = append(headers, api.Header{Name: name, Value: strings.Trim(value, " \t")})
	}
	return headers, nil
}

// appendHeader writes headers, which must hold no line break, as a block.
func appendHeader(to []byte, headers api.Headers) []byte {
	to = append(to, headerVersion+"\r\n"...)
	for _, header := range headers {
		to = append(append(append(append(to, header.Name...), ": "...), header.Value...), "\r\n"...)
	}
	return append(to, "\r\n"...)
}

// writeMessage writes a MSG or, with a header, an HMSG. Errors stay with out.
func writeMessage(out *bufio.Writer, subject, sid string, header, body []byte) {
	line := out.AvailableBuffer()
	if len(header) > 0 {
		line = append(line, 'H')
	}
	line = append(append(append(append(append(line, "MSG "...), subject...), ' '), sid...), ' ')
	if len(header) > 0 {
		line = append(strconv.AppendInt(line, int64(len(header)), 10), ' ')
	}
	line = append(strconv.AppendInt(line, int64(len(header)+len(body)), 10), "\r\n"...)
	_, _ = out.Write(append(line, header...))
	_, _ = out.Write(body)
	_, _ = out.WriteString("\r\n")
}

// matches says whether a subject fits a pattern, in which "*" stands for one
// token and a final ">" for one or more.
func matches(pattern, subject string) bool {
	for {
		want, patternRest, patternGoesOn := strings.Cut(pattern, ".")
		got, subjectRest, subjectGoesOn := strings.Cut(subject, ".")
		switch {
		case pattern == ">":
			return true
		case want != got && want != "*":
			return false
		case !patternGoesOn || !subjectGoesOn:
			return patternGoesOn == subjectGoesOn
		}
		pattern, subject = patternRest, subjectRest
	}
}
