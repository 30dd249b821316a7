package loader

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

// HCL's parser recurses without bound, and a stack overflow cannot be
// recovered from, so these limits are checked before it runs.
const (
	maxFileSize  api.Size = 2 << 20
	maxNesting            = 100
	maxOperators          = 2000
	maxDigits             = 1000
)

// file is a flow file or a var-file.
type file struct {
	// dir is the absolute folder at which the file's relative paths start.
	dir string
	// source has no BOM, and its lines end in LF.
	source []byte
	// body is nil if the file does not parse.
	body *hclsyntax.Body
	// private keeps the whole file out of snippets.
	private bool
	// plain are the ranges known to be settings that are not secret, and
	// secret are those known to be secret. See maskOf.
	plain, secret map[hcl.Range]bool
}

// parse reads a file, and returns nil after reporting what is wrong with it.
func (l *loader) parse(path string, private bool) *file {
	source, err := readCapped(path)
	if err != nil {
		l.unreadable(path, err)
		return nil
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		l.unreadable(path, err)
		return nil
	}
	whole := hcl.Range{Filename: path}
	if len(source) > int(maxFileSize) {
		l.fail(whole, "The file is larger than "+maxFileSize.String(), "Split it into several files.")
		return nil
	}
	text := expr.Unmarked(string(source))
	if strings.Contains(text[:min(len(text), 4)], "\x00") {
		l.fail(whole, "The file is not UTF-8, and has no byte order mark that says what it is", "Save it as UTF-8.")
		return nil
	}
	// A comment would run on through lines that end in CR, and a space would keep a heredoc from opening.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	source = []byte(paddedHeredoc.ReplaceAllString(text, "$1\n"))
	l.definition.Blank[path] = len(bytes.TrimSpace(source)) == 0
	f := l.addFile(path, dir, source, private)
	if !l.withinLimits(path, source) {
		return nil
	}
	parsed, diags := hclsyntax.ParseConfig(source, path, hcl.InitialPos)
	for _, diag := range diags {
		if char, _ := utf8.DecodeRune(diag.Subject.SliceBytes(source)); diag.Summary == "Invalid character" && char > unicode.MaxASCII && !unicode.IsPrint(char) {
			diag.Detail = fmt.Sprintf("It is the invisible %U, as in text copied from a web page. Type a plain space instead.", char)
		}
		l.diags = append(l.diags, diag)
		// The parser's guesses after any other error are seldom right.
		if diag.Summary != "Attribute redefined" {
			return nil
		}
	}
	f.body = parsed.Body.(*hclsyntax.Body)
	return f
}

func (l *loader) addFile(name, dir string, source []byte, private bool) *file {
	f := &file{dir: dir, source: source, private: private, plain: map[hcl.Range]bool{}, secret: map[hcl.Range]bool{}}
	l.files[name] = f
	return f
}

func readCapped(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, int64(maxFileSize)+1))
}

var paddedHeredoc = regexp.MustCompile(`(<<-?[A-Za-z_][\w-]*)[ \t]+\n`)

// bracket is an open bracket, quote or interpolation.
type bracket struct {
	closer hclsyntax.TokenType
	// multiline says that a line break inside does not end an expression.
	multiline bool
	// operators counts those of the current expression. inner is the longest
	// chain in the brackets that it has closed, and longest is the longest of
	// any expression so far.
	operators, inner, longest int
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// withinLimits bounds the depth of the tree that source would parse to.
func (l *loader) withinLimits(name string, source []byte) bool {
	tokens, _ := hclsyntax.LexConfig(source, name, hcl.InitialPos) // The parser reports the same errors.
	open := []bracket{{closer: hclsyntax.TokenEOF}}
	for i, token := range tokens {
		top := &open[len(open)-1]
		switch token.Type {
		case hclsyntax.TokenEOF:
		case top.closer:
			open = open[:len(open)-1]
			outer := &open[len(open)-1]
			outer.inner = max(outer.inner, top.longest)
			top = outer
		case hclsyntax.TokenComma:
			top.operators, top.inner = 0, 0
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			if !top.multiline && bytes.HasSuffix(token.Bytes, []byte("\n")) {
				top.operators, top.inner = 0, 0
			}
		case hclsyntax.TokenNumberLit:
			if len(token.Bytes) > maxDigits {
				l.fail(token.Range, fmt.Sprintf("A number has more than %d digits", maxDigits), "Write it as a string.")
				return false
			}
		case hclsyntax.TokenIdent, hclsyntax.TokenEqual, hclsyntax.TokenColon, hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit,
			hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc, hclsyntax.TokenTemplateInterp:
		default:
			top.operators++
		}
		if top.longest = max(top.longest, top.operators+top.inner); top.longest > maxOperators {
			l.fail(token.Range, fmt.Sprintf("An expression chains more than %d operators", maxOperators), "Split it into locals, or look the value up in a list or map.")
			return false
		}
		if closer, opens := closers[token.Type]; opens {
			open = append(open, bracket{closer: closer, multiline: token.Type != hclsyntax.TokenOBrace || startsWithFor(tokens[i+1:])})
			if len(open) > maxNesting+1 {
				l.fail(token.Range, fmt.Sprintf("Blocks and brackets nest more than %d deep", maxNesting), "Look for one that is not closed, or move the inner parts to chains and locals.")
				return false
			}
		}
	}
	return true
}

func startsWithFor(tokens hclsyntax.Tokens) bool {
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
			return string(token.Bytes) == "for"
		}
	}
	return false
}
