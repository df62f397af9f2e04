package cpp

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Parameter is one of a function's. The tokens of its type are separated by spaces.
type Parameter struct {
	Type, Name string
	HasDefault bool
}

// IsWritable reports whether the caller sees what the function assigns to it.
func (p Parameter) IsWritable() bool {
	return strings.HasSuffix(p.Type, "&") && (!strings.Contains(p.Type, "const") || strings.HasSuffix(p.Type, "* &"))
}

// Definition is a function, or a constant, outside any class.
type Definition struct {
	Name, File string
	IsFunction bool
	Parameters []Parameter

	isLocal bool // to its file
	tokens  []string
	parsed  *Node
}

// Body is a function's block, or a constant's value.
func (d *Definition) Body() *Node {
	switch {
	case d.parsed != nil:
	case d.IsFunction:
		d.parsed = parseBlock(d.tokens)
	default:
		p := parser{tokens: d.tokens}
		if d.parsed = p.expression(); p.lost || p.peek(0) != "" {
			d.parsed = node(Unread, "")
		}
	}
	return d.parsed
}

// Library holds the definitions of many files, by unqualified name.
type Library map[string][]*Definition

// AddTree reads the sources and headers whose paths are wanted.
func (l Library) AddTree(tree fs.FS, wanted func(file string) bool, holds Condition) error {
	return Walk(tree, func(file string) bool {
		return (path.Ext(file) == ".cpp" || path.Ext(file) == ".h") && wanted(file)
	}, func(file, source string) { l.Add(file, source, holds) })
}

// Walk reads the wanted files of a checkout. It never enters tests, examples or unreleased ops.
func Walk(tree fs.FS, wanted func(file string) bool, read func(file, text string)) error {
	return fs.WalkDir(tree, ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "test", "tests", "examples", "experimental", "op_kernel"}, entry.Name()):
			return fs.SkipDir
		case entry.IsDir() || !wanted(file):
			return nil
		}
		text, err := fs.ReadFile(tree, file)
		read(file, string(text))
		return err
	})
}

// Add reads one file.
func (l Library) Add(file, source string, holds Condition) {
	for p := (parser{tokens: lex(source, holds)}); p.peek(0) != ""; {
		switch {
		case p.take("namespace"):
			p.skipTo("{", ";")
			p.at++
		case p.take("}", "{", ";", "extern", `"`):
		case p.peek(0) == "[":
			p.group()
		case p.take("template"):
			p.at += p.angles()
		default:
			if definition := p.definition(); definition != nil {
				definition.File = file
				definition.isLocal = definition.isLocal && path.Ext(file) != ".h"
				l[definition.Name] = append(l[definition.Name], definition)
			}
		}
	}
}

func (p *parser) definition() *Definition {
	typeName, name := p.declarator()
	found := &Definition{Name: name, isLocal: strings.Contains(typeName, "static")}
	if p.peek(0) == "[" {
		p.group()
	}
	switch {
	case name == "" || strings.HasPrefix(typeName, "class") || strings.HasPrefix(typeName, "struct") || strings.HasPrefix(typeName, "enum"):
	case p.peek(0) == "(":
		found.IsFunction, found.Parameters = true, parameters(p.group())
		if p.take("noexcept"); p.peek(0) == "{" {
			found.tokens = p.group()
			return found
		}
	case strings.Contains(typeName, "const") && (p.take("=") || p.peek(0) == "{"):
		found.tokens, found.isLocal = p.skipTo(";"), true
		return found
	}
	if p.skipTo(";", "{", "}"); p.peek(0) == "{" {
		p.group()
	}
	return nil
}

func parameters(tokens []string) (list []Parameter) {
	if slices.Equal(tokens, []string{"void"}) {
		return nil
	}
	for p := (parser{tokens: tokens}); p.peek(0) != ""; p.at++ {
		if p.peek(0) == "[" {
			p.group()
		}
		typeName, name := p.declarator()
		rest := p.skipTo(",")
		if name == "" {
			typeName = strings.Join(rest, " ")
		}
		list = append(list, Parameter{typeName, name, slices.Contains(rest, "=")})
	}
	return list
}

// Find gives what a name may mean in a file: its own definitions, or else those of its folder, or else all.
func (l Library) Find(name, from string) (nearest []*Definition) {
	best := 0
	for _, definition := range l[name] {
		nearness := 1
		switch {
		case definition.File == from:
			nearness = 3
		case definition.isLocal:
			continue
		case path.Dir(definition.File) == path.Dir(from):
			nearness = 2
		}
		if nearness > best {
			best, nearest = nearness, nil
		}
		if nearness == best {
			nearest = append(nearest, definition)
		}
	}
	return nearest
}
