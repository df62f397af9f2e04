package cpp

import "slices"

func parseBlock(tokens []string) *Node {
	p, block := parser{tokens: tokens}, node(Block, "")
	for p.peek(0) != "" {
		block.Parts = append(block.Parts, p.statement())
	}
	return block
}

func (p *parser) statement() *Node {
	if p.lost {
		return nil
	}
	start := p.at
	if statement := p.readable(); !p.lost {
		return statement
	}
	p.at, p.lost = start, false
	p.skipStatement()
	opaque := node(Opaque, "")
	for _, token := range p.tokens[min(start, len(p.tokens)):min(p.at, len(p.tokens))] {
		if isName(token) {
			opaque.Parts = append(opaque.Parts, node(Name, token))
		}
	}
	return opaque
}

func (p *parser) skipStatement() {
	switch {
	case p.peek(0) == "{":
		p.group()
	case p.take("if", "for", "while", "switch", "catch"):
		p.take("constexpr")
		p.group()
		p.skipStatement()
		if p.take("else") {
			p.skipStatement()
		}
	case p.take("try"):
		p.skipStatement()
	default:
		p.skipTo(";")
		p.at++
	}
}

func (p *parser) readable() *Node {
	switch {
	case p.peek(0) == "{":
		return parseBlock(p.group())
	case p.take(";"):
		return nil
	case p.take("if"):
		statement := node(If, "", p.condition(), p.statement(), nil)
		if p.take("else") {
			statement.Parts[2] = p.statement()
		}
		return statement
	case p.take("while"):
		return node(Loop, "", p.condition(), p.statement(), nil)
	case p.take("for"):
		return p.forLoop()
	case p.take("switch"):
		return node(Switch, "", append([]*Node{p.condition()}, parseBlock(p.group()).Parts...)...)
	case p.take("case", "default"):
		return p.ended(node(Case, "", p.expressionBefore(":")), ":")
	case p.take("return"):
		return p.ended(node(Return, "", p.expressionBefore(";")), ";")
	case p.take("break"):
		return p.ended(node(Break, ""), ";")
	case p.take("continue"):
		return p.ended(node(Continue, ""), ";")
	case p.take("throw"):
		p.skipTo(";")
		return p.ended(node(Throw, ""), ";")
	case p.take("do", "try", "catch", "goto", "else", "using"):
		p.lost = true
		return nil
	}
	if declaration := p.declaration(); declaration != nil {
		return p.ended(declaration, ";")
	}
	expression := p.expression()
	if expression.Kind == Call && isName(p.peek(0)) { // a macro needs no semicolon
		return expression
	}
	return p.ended(expression, ";")
}

func (p *parser) ended(statement *Node, end string) *Node {
	p.expect(end)
	return statement
}

func (p *parser) condition() *Node {
	p.expect("(")
	return p.ended(p.expression(), ")")
}

func (p *parser) forLoop() *Node {
	p.expect("(")
	start := p.at
	if _, name := p.declarator(); name != "" && p.take(":") {
		return node(ForEach, name, p.ended(p.expression(), ")"), p.statement())
	}
	p.at = start
	setUp := p.statement()
	condition := p.ended(p.expressionBefore(";"), ";")
	step := node(Sequence, "", p.list(")")...)
	return node(Block, "", setUp, node(Loop, "", condition, p.statement(), step))
}

// declaration gives nil if none is at hand. "T x(a)" and "T x" get a Call of T as their value.
func (p *parser) declaration() *Node {
	if binding := p.binding(); binding != nil {
		return binding
	}
	typeName, name := p.declarator()
	if name == "" {
		return nil
	}
	all := node(Sequence, "")
	for {
		for p.peek(0) == "[" {
			p.group()
		}
		var value *Node
		switch {
		case p.take("=") || p.peek(0) == "{":
			value = p.expression()
		case p.take("("):
			value = node(Call, constructor(typeName), p.list(")")...)
		default:
			value = node(Call, constructor(typeName))
		}
		all.Parts = append(all.Parts, node(Declare, name, value))
		if !p.take(",") {
			return all
		}
		p.take("*", "&")
		name = p.next()
	}
}

// binding reads "auto [a, b] = value".
func (p *parser) binding() *Node {
	if p.peek(0) != "auto" || p.peek(1) != "[" {
		return nil
	}
	p.at += 2
	names := p.list("]")
	p.expect("=")
	return node(Unpack, "", append([]*Node{p.expression()}, names...)...)
}

func constructor(typeName string) string {
	p := parser{tokens: lex(typeName, nil)}
	for slices.Contains(qualifiers, p.peek(0)) {
		p.at++
	}
	return p.name()
}
