package selector

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	symbolToken           // an operator, or a keyword in upper case
	nameToken
	quotedToken // a name in double quotes
	stringToken
	numberToken
)

type token struct {
	kind tokenKind
	text string
	at   int // offset in the selector
}

// String names the token in an error.
func (t token) String() string {
	switch t.kind {
	case endToken:
		return "the end of the selector"
	case stringToken:
		return "a string"
	default:
		return fmt.Sprintf("%.40q", t.text)
	}
}

// lexer yields a token at a time. After the first error it yields only the
// end, so that the parser unwinds without checking at each step.
type lexer struct {
	text   string
	offset int
	token  token
	err    *Error
}

func (l *lexer) fail(at int, format string, args ...any) {
	if l.err == nil {
		l.err = errorAt(l.text, at, fmt.Sprintf(format, args...))
	}
	l.offset = len(l.text)
	l.token = token{at: l.offset}
}

// start checks the text as a whole, and reads the first token.
func (l *lexer) start() {
	if len(l.text) > maxLength {
		l.fail(maxLength, "a selector may be at most %d bytes long", maxLength)
	}
	if !utf8.ValidString(l.text) {
		l.fail(strings.IndexRune(l.text, utf8.RuneError), "this is not UTF-8 text")
	}
	l.advance()
}

// advance moves to the next token, and returns the one that it leaves.
func (l *lexer) advance() token {
	left := l.token
	rest := strings.TrimLeftFunc(l.text[l.offset:], unicode.IsSpace)
	l.offset = len(l.text) - len(rest)
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		l.take(endToken, "", 0)
	case first == '\'':
		l.quoted(stringToken, rest)
	case first == '"':
		l.quoted(quotedToken, rest)
	case startsWithDigit(strings.TrimPrefix(rest, ".")):
		l.number(rest)
	case startsName(first):
		l.word(rest)
	default:
		l.operator(rest, first)
	}
	return left
}

func (l *lexer) take(kind tokenKind, text string, length int) {
	l.token = token{kind: kind, text: text, at: l.offset}
	l.offset += length
}

// quoted reads up to the closing quote. A quote written twice stands for one.
func (l *lexer) quoted(kind tokenKind, rest string) {
	quote := rest[:1]
	for end := 1; ; end++ {
		i := strings.Index(rest[end:], quote)
		if i < 0 {
			l.fail(l.offset, "this %s is never closed; to have one inside the text, write it twice", quote)
			return
		}
		if end += i + 1; !strings.HasPrefix(rest[end:], quote) {
			l.take(kind, strings.ReplaceAll(rest[1:end-1], quote+quote, quote), end)
			return
		}
	}
}

// number takes all that may belong to a number. parseLiteral judges it.
func (l *lexer) number(rest string) {
	hex := strings.HasPrefix(rest, "0x") || strings.HasPrefix(rest, "0X")
	end := len(rest)
	for i, r := range rest {
		exponentSign := (r == '+' || r == '-') && !hex && (rest[i-1] == 'e' || rest[i-1] == 'E')
		if !continuesName(r) && r != '.' && !exponentSign {
			end = i
			break
		}
	}
	l.take(numberToken, rest[:end], end)
}

func (l *lexer) word(rest string) {
	word := strings.TrimSuffix(rest, strings.TrimLeftFunc(rest, continuesName))
	keywords := []string{"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}
	// The lengths differ where a letter outside ASCII has its capital inside.
	if upper := strings.ToUpper(word); len(upper) == len(word) && slices.Contains(keywords, upper) {
		l.take(symbolToken, upper, len(word))
	} else {
		l.take(nameToken, word, len(word))
	}
}

func (l *lexer) operator(rest string, first rune) {
	for _, habit := range [][2]string{{"==", "="}, {"!=", "<>"}, {"=>", ">="}, {"=<", "<="}, {"&&", "AND"}, {"||", "OR"}, {"!", "NOT"}} {
		if strings.HasPrefix(rest, habit[0]) {
			l.fail(l.offset, "selectors are written as in SQL: use %s instead of %s", habit[1], habit[0])
			return
		}
	}
	for _, symbol := range []string{"<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "(", ")", ","} {
		if strings.HasPrefix(rest, symbol) {
			l.take(symbolToken, symbol, len(symbol))
			return
		}
	}
	advice := ""
	switch first {
	case '.', '[':
		advice = `: a selector sees only headers, not the body; name one as region, or as "app.region" in double quotes`
	case '‘', '’', '“', '”', '`':
		advice = ": write a string in plain single quotes, as 'text'"
	}
	l.fail(l.offset, "unexpected %s%s", strconv.QuoteRune(first), advice)
}

func startsWithDigit(text string) bool { return text != "" && '0' <= text[0] && text[0] <= '9' }

// startsName and continuesName follow Java's identifiers, as JMS does.
func startsName(r rune) bool { return unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc) }

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}
