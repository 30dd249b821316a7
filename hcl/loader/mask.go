package loader

import (
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// mask says of each byte of a text whether it is marked.
type mask []bool

func (m mask) mark(start, end int) {
	for i := start; i < min(end, len(m)); i++ {
		m[i] = true
	}
}

func maskOfRanges(size int, ranges map[hcl.Range]bool) mask {
	m := make(mask, size+1) // The end of the file is a token too.
	for at := range ranges {
		m.mark(at.Start.Byte, at.End.Byte)
	}
	return m
}

var urlPassword = regexp.MustCompile(`://[^/:@\s"]*:([^/@\s"]+)@`)

var credentialName = regexp.MustCompile(`(?i)token|secret|passw|credential|^default$`)

// maskOf marks what snippets must not show of a file. A misspelt setting, or
// one in a file that does not parse, may be a secret without being known as
// one. So a string is shown only where it is known not to be: in a label, or
// in a setting that was read and is not secret. Comments, and the password of
// a URL, are never shown.
func maskOf(f *file, secrets []string) mask {
	m := make(mask, len(f.source))
	for start, end := range occurrences(string(f.source), secrets) {
		m.mark(start, end)
	}
	for _, at := range urlPassword.FindAllSubmatchIndex(f.source, -1) {
		m.mark(at[2], at[3])
	}
	plain, secret := maskOfRanges(len(m), f.plain), maskOfRanges(len(m), f.secret)
	tokens, _ := hclsyntax.LexConfig(f.source, "", hcl.InitialPos)
	markLabels(tokens, plain)
	markSecrets(tokens, plain, secret)

	for i, token := range tokens {
		start, end := token.Range.Start.Byte, token.Range.End.Byte
		var hide bool
		switch token.Type {
		case hclsyntax.TokenComment:
			hide = true
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
			isName := i >= 3 && namesSecret(string(tokens[i-3].Bytes)) && tokens[i-2].Type == hclsyntax.TokenOParen
			hide = !isName && (secret[start] || !plain[start])
		case hclsyntax.TokenNumberLit:
			const shortestPIN = 4
			hide = secret[start] || !plain[start] && end-start >= shortestPIN
		case hclsyntax.TokenIdent: // A secret may lack its quotes.
			hide = secret[start] && !isSyntax(tokens, i)
		case hclsyntax.TokenInvalid:
			hide = secret[start]
		}
		if hide {
			m.mark(start, end)
		}
	}
	return m
}

// markLabels marks the labels of the language's own blocks.
func markLabels(tokens hclsyntax.Tokens, plain mask) {
	for i, token := range tokens {
		if token.Type != hclsyntax.TokenIdent {
			continue
		}
		_, isTopLevel := topLevel[string(token.Bytes)]
		isKnown := isTopLevel || string(token.Bytes) == blockHandler
		next := i + 1
		for next+3 < len(tokens) && tokens[next].Type == hclsyntax.TokenOQuote && tokens[next+2].Type == hclsyntax.TokenCQuote {
			next += 3
		}
		if isKnown || tokens[next].Type == hclsyntax.TokenOBrace {
			plain.mark(token.Range.End.Byte, tokens[next].Range.Start.Byte)
		}
	}
}

// markSecrets marks the arguments of sensitive(), and the rest of a line whose
// setting is not known but is named like a credential.
func markSecrets(tokens hclsyntax.Tokens, plain, secret mask) {
	depth, toLineEnd := 0, false
	for i, token := range tokens {
		if depth > 0 || toLineEnd {
			secret.mark(token.Range.Start.Byte, token.Range.End.Byte)
		}
		var before []byte
		if i > 0 && tokens[i-1].Type == hclsyntax.TokenIdent {
			before = tokens[i-1].Bytes
		}
		switch token.Type {
		case hclsyntax.TokenOParen:
			if depth > 0 || string(before) == "sensitive" {
				depth++
			}
		case hclsyntax.TokenCParen:
			depth = max(depth-1, 0)
		case hclsyntax.TokenEqual, hclsyntax.TokenColon:
			toLineEnd = toLineEnd || !plain[tokens[i+1].Range.Start.Byte] && credentialName.Match(before)
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			toLineEnd = false
		}
	}
}

// isSyntax reports whether an identifier is a function, a key, a keyword or a
// part of a reference.
func isSyntax(tokens hclsyntax.Tokens, i int) bool {
	if next := tokens[i+1].Type; next == hclsyntax.TokenOParen || next == hclsyntax.TokenEqual && tokens[i-1].Type != hclsyntax.TokenEqual {
		return true
	}
	for i >= 2 && tokens[i-1].Type == hclsyntax.TokenDot {
		i -= 2
	}
	return slices.Contains([]string{"var", "local", "each", "body", "headers", "result", "null", "true", "false"}, string(tokens[i].Bytes))
}
