// Package cpp reads the part of C++ in which the vendor writes its checks of arguments. It needs no
// headers, and never fails: what it cannot read becomes an Opaque statement. A full parser would need
// CANN's headers, since the checks are macros that take statements as arguments.
package cpp

import (
	"slices"
	"strings"
)

// Condition decides a preprocessor line such as "#if X", given whole.
type Condition func(directive string) bool

var pairs = strings.Fields(":: -> ++ -- && || == != <= >= += -= *= /= %= |= &= ^= <<")

// lex drops comments and directives, and turns every quoted literal into a lone quote.
func lex(source string, holds Condition) (tokens []string) {
	var branches conditionals
	for rest := source; rest != ""; {
		length, token := 1, ""
		switch c := rest[0]; {
		case strings.HasPrefix(rest, "//"):
			length = lineLength(rest)
		case strings.HasPrefix(rest, "/*"):
			comment, _, _ := strings.Cut(rest[2:], "*/")
			length = min(len(comment)+4, len(rest))
		case c == '#':
			length = lineLength(rest)
			branches.see(rest[:length], holds)
		case c == '"' || c == '\'':
			length, token = quotedLength(rest), `"`
		case isWordByte(c):
			for length < len(rest) && (isWordByte(rest[length]) || isDigit(c) && rest[length] == '.') {
				length++
			}
			token = rest[:length]
		case len(rest) > 1 && slices.Contains(pairs, rest[:2]):
			length, token = 2, rest[:2]
		case c > ' ' && c < 0x7f && c != '\\':
			token = rest[:1]
		}
		if token != "" && branches.isActive() {
			tokens = append(tokens, token)
		}
		rest = rest[length:]
	}
	return tokens
}

type conditional struct{ active, taken bool }

type conditionals []conditional

func (c *conditionals) see(directive string, holds Condition) {
	word, last := strings.TrimLeft(directive, "# \t"), len(*c)-1
	switch {
	case strings.HasPrefix(word, "if"):
		active := holds(directive)
		*c = append(*c, conditional{active, active})
	case last < 0:
	case strings.HasPrefix(word, "el"):
		active := !(*c)[last].taken && (strings.HasPrefix(word, "else") || holds(directive))
		(*c)[last] = conditional{active, active || (*c)[last].taken}
	case strings.HasPrefix(word, "endif"):
		*c = (*c)[:last]
	}
}

func (c conditionals) isActive() bool {
	return !slices.ContainsFunc(c, func(branch conditional) bool { return !branch.active })
}

func lineLength(text string) int {
	for i := range len(text) {
		if text[i] == '\n' && !strings.HasSuffix(strings.TrimSuffix(text[:i], "\r"), `\`) {
			return i
		}
	}
	return len(text)
}

func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0], '\n':
			return i + 1
		}
	}
	return len(text)
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isWordByte(c byte) bool { return c == '_' || isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z' }

func isName(token string) bool { return token != "" && isWordByte(token[0]) && !isDigit(token[0]) }
