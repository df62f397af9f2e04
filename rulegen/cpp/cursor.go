package cpp

import (
	"slices"
	"strings"
)

// parser reads from a list of tokens. Once it is lost it yields none, until a statement recovers.
type parser struct {
	tokens []string
	at     int
	lost   bool
}

func (p *parser) peek(ahead int) string {
	if p.lost || p.at+ahead >= len(p.tokens) {
		return ""
	}
	return p.tokens[p.at+ahead]
}

func (p *parser) next() string {
	token := p.peek(0)
	p.at++
	return token
}

func (p *parser) take(choices ...string) bool {
	found := slices.Contains(choices, p.peek(0))
	if found {
		p.at++
	}
	return found
}

func (p *parser) expect(token string) { p.lost = !p.take(token) }

// group passes over the bracket at hand and its partner, and returns what is between them.
func (p *parser) group() []string {
	start := p.at
	for depth := 0; p.peek(0) != ""; {
		switch p.next() {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			if depth--; depth == 0 {
				return p.tokens[start+1 : p.at-1]
			}
		}
	}
	return nil
}

// skipTo passes over whole groups until one of some tokens is at hand.
func (p *parser) skipTo(stops ...string) []string {
	start := min(p.at, len(p.tokens))
	for p.peek(0) != "" && !slices.Contains(stops, p.peek(0)) {
		if strings.Contains("([{", p.peek(0)) {
			p.group()
		} else {
			p.at++
		}
	}
	return p.tokens[start:min(p.at, len(p.tokens))]
}

// angles gives the length of the template arguments at hand, or 0 if these tokens cannot be any.
func (p *parser) angles() int {
	for i, depth := 0, 0; p.peek(0) == "<"; i++ {
		switch token := p.peek(i); {
		case token == "<":
			depth++
		case token == ">":
			if depth--; depth == 0 {
				return i + 1
			}
		case token == "" || !isWordByte(token[0]) && !slices.Contains([]string{"::", ",", "*", "&"}, token):
			return 0
		}
	}
	return 0
}

var qualifiers = strings.Fields("const static constexpr inline unsigned long typename thread_local * & &&")

// declarator reads a type and the name after it. If there is none, it reads nothing.
func (p *parser) declarator() (typeName, name string) {
	start, words := p.at, 0
	for {
		switch token := p.peek(0); {
		case slices.Contains(qualifiers, token) && (isName(token) || words > 0):
			p.at++
		case token == "::":
			p.at++
			words = max(words-1, 0)
		case isName(token) && words == 0:
			p.at++
			p.at += p.angles()
			words++
		case isName(token):
			p.at++
			return strings.Join(p.tokens[start:p.at-1], " "), token
		default:
			p.at = start
			return "", ""
		}
	}
}
