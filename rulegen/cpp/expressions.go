package cpp

import (
	"slices"
	"strings"
)

var precedence = map[string]int{
	"||": 1, "&&": 2, "|": 3, "^": 4, "&": 5, "==": 6, "!=": 6, "<": 7, ">": 7, "<=": 7, ">=": 7,
	"<<": 8, "+": 9, "-": 9, "*": 10, "/": 10, "%": 10,
}

var primitives = strings.Fields("void bool int float double size_t int8_t int32_t int64_t uint32_t uint64_t")

func (p *parser) expression() *Node {
	left := p.binary(1)
	switch operator := p.peek(0); {
	case p.take("?"):
		then := p.expression()
		p.expect(":")
		return node(Choice, "", left, then, p.expression())
	case p.take("=", "+=", "-=", "*=", "/=", "%=", "|=", "&=", "^="):
		return node(Assign, operator, left, p.expression())
	}
	return left
}

func (p *parser) binary(weakest int) *Node {
	left := p.unary()
	for precedence[p.peek(0)] >= weakest {
		operator := p.next()
		left = node(Binary, operator, left, p.binary(precedence[operator]+1))
	}
	return left
}

func (p *parser) unary() *Node {
	switch operator := p.peek(0); {
	case p.take("++", "--"):
		return node(Assign, operator, p.unary(), node(Unread, ""))
	case p.take("!", "-", "+", "*", "&", "~"):
		return node(Unary, operator, p.unary())
	case operator == "(" && slices.Contains(primitives, p.peek(1)) && p.peek(2) == ")":
		p.group()
		return p.unary()
	}
	return p.postfix(p.primary())
}

func (p *parser) postfix(operand *Node) *Node {
	for {
		switch operator := p.peek(0); {
		case p.take("++", "--"):
			operand = node(Assign, operator, operand, node(Unread, ""))
		case p.take("["):
			operand = node(Index, "", operand, p.expression())
			p.expect("]")
		case operator == "(": // of a lambda, or a pointer
			p.group()
			operand = node(Unread, "")
		case p.take(".", "->"):
			operand = node(Method, p.name(), operand)
			if p.take("(") {
				operand.Parts = append(operand.Parts, p.list(")")...)
			}
		default:
			return operand
		}
	}
}

func (p *parser) primary() *Node {
	switch token := p.peek(0); {
	case p.take("("):
		inner := p.expression()
		if p.take(",") { // each is evaluated, and which of them gives the value is not followed
			return node(Braces, "", append([]*Node{inner}, p.list(")")...)...)
		}
		p.expect(")")
		return inner
	case p.take("{"):
		return node(Braces, "", p.list("}")...)
	case token == "[":
		p.skipTo("{")
		p.group()
	case token == `"`:
		for p.take(`"`) {
			continue
		}
	case token != "" && isDigit(token[0]):
		return node(Number, p.next())
	case isName(token) || token == "::":
		name := p.name()
		if p.take("(") {
			return node(Call, name, p.list(")")...)
		}
		if p.take("{") {
			return node(Braces, "", p.list("}")...)
		}
		return node(Name, name)
	default:
		p.lost = true
	}
	return node(Unread, "")
}

// name reads a qualified name, and drops its template arguments.
func (p *parser) name() (name string) {
	for p.take("::"); ; name += "::" {
		name += p.next()
		if length := p.angles(); length > 0 && slices.Contains([]string{"(", "{", "::"}, p.peek(length)) {
			p.at += length
		}
		if !p.take("::") {
			return name
		}
	}
}

// list reads up to a closing bracket. An item that it cannot read spoils no other.
func (p *parser) list(closing string) (items []*Node) {
	for p.peek(0) != "" && p.peek(0) != closing {
		start, item := p.at, (*Node)(nil)
		if p.take("return") {
			item = node(Return, "", p.expressionBefore(";", ",", closing))
			p.take(";")
		} else {
			item = p.expression()
		}
		if p.peek(0) != "," && p.peek(0) != closing {
			p.at, p.lost, item = start, false, node(Unread, "")
			if slices.Contains(p.skipTo(",", closing), "return") {
				item = node(Return, "", nil)
			}
		}
		items = append(items, item)
		p.take(",")
	}
	p.expect(closing)
	return items
}

func (p *parser) expressionBefore(ends ...string) *Node {
	if slices.Contains(ends, p.peek(0)) {
		return nil
	}
	return p.expression()
}
