package trace

import (
	"slices"
	"strings"

	"torchnpugo/rulegen/cpp"
)

func (f *frame) execute(n *cpp.Node) {
	if n == nil || f.state == nil || f.hasEnough {
		return
	}
	switch n.Kind {
	case cpp.Block:
		defer f.closeScope(len(f.state))
		fallthrough
	case cpp.Sequence:
		for _, statement := range n.Parts {
			f.execute(statement)
		}
	case cpp.Declare:
		f.declare(n.Text, f.evaluate(n.Parts[0]))
	case cpp.Unpack:
		all := f.evaluate(n.Parts[0])
		for i, name := range n.Parts[1:] {
			f.declare(name.Text, all.item(i))
		}
	case cpp.If:
		f.branch(f.evaluate(n.Parts[0]), func() {
			f.assign(statusIn(n.Parts[0], "!="), Failure)
			f.execute(n.Parts[1])
		}, func() { f.execute(n.Parts[2]) })
	case cpp.Loop:
		f.loop(func(bool) Value { return f.evaluate(n.Parts[0]) }, n.Parts[1], n.Parts[2])
	case cpp.ForEach:
		f.forEach(n)
	case cpp.Switch:
		f.choose(f.evaluate(n.Parts[0]), n.Parts[1:])
	case cpp.Return:
		f.leave(f.evaluate(n.Parts[0]))
	case cpp.Break:
		f.atBreak, f.state = f.atBreak.with(f.state), nil
	case cpp.Continue:
		f.atContinue, f.state = f.atContinue.with(f.state), nil
	case cpp.Throw:
		f.state = nil
	case cpp.Opaque:
		f.assumeTheWorst(n.Parts)
	default:
		f.evaluate(n)
	}
}

func (f *frame) declare(name string, value Value) {
	if f.state != nil {
		f.state = append(f.state, variable{name, value})
	}
}

func (f *frame) closeScope(outer int) { f.state = f.state[:min(outer, len(f.state))] }

// A statement that could not be read may change any variable that it names, and may jump.
func (f *frame) assumeTheWorst(words []*cpp.Node) {
	for _, word := range words {
		f.assign(word, Value{})
	}
	for _, word := range words {
		switch word.Text {
		case "return", "goto":
			f.branch(Value{}, func() { f.leave(Value{}) }, nothing)
		case "break", "continue":
			f.atBreak = f.atBreak.with(f.state)
		}
	}
}

// loop runs the first round as it is, then the later ones together until they teach nothing new.
func (f *frame) loop(goesOn func(isFirst bool) Value, body, step *cpp.Node) {
	outerBreak, outerContinue, scope := f.atBreak, f.atContinue, len(f.state)
	f.atBreak, f.atContinue = nil, nil
	var later state
	for isFirst := true; f.state != nil; isFirst = false {
		f.branch(goesOn(isFirst), nothing, func() { f.atBreak, f.state = f.atBreak.with(f.state), nil })
		f.execute(body)
		f.state, f.atContinue = f.state.with(f.atContinue), nil
		f.execute(step)
		f.closeScope(scope)
		joined := slices.Clone(later).with(f.state)
		if slices.Equal(joined, later) {
			break
		}
		later, f.state = joined, slices.Clone(joined)
	}
	f.state, f.atBreak, f.atContinue = f.atBreak, outerBreak, outerContinue
	f.closeScope(scope)
}

func (f *frame) forEach(n *cpp.Node) {
	all := f.evaluate(n.Parts[0])
	defer f.closeScope(len(f.state))
	f.declare(n.Text, all.element())
	f.loop(func(isFirst bool) Value { return decide(isFirst && all.Kind == Tensors, false) }, n.Parts[1], nil)
}

// choose runs the body of a switch, which a path enters at each label that may match.
func (f *frame) choose(subject Value, body []*cpp.Node) {
	entering, outerBreak, matched := f.state, f.atBreak, Bool(false)
	matches := map[*cpp.Node]Value{}
	for _, n := range body {
		if n != nil && n.Kind == cpp.Case && n.Parts[0] != nil {
			matches[n] = Equal(subject, f.evaluate(n.Parts[0]))
			matched = Or(matched, matches[n])
		}
	}
	f.state, f.atBreak = nil, nil
	passesBy := !matched.IsTrue()
	for _, n := range body {
		if n == nil || n.Kind != cpp.Case {
			f.execute(n)
			continue
		}
		if n.Parts[0] == nil {
			matches[n], passesBy = matched.Not(), false
		}
		if !matches[n].IsFalse() {
			f.state = f.state.with(entering)
		}
	}
	if passesBy {
		f.state = f.state.with(entering)
	}
	f.state, f.atBreak = f.state.with(f.atBreak), outerBreak
	f.closeScope(len(entering))
}

// guard carries out a macro that may return.
func (f *frame) guard(n *cpp.Node, arguments Arguments) {
	var returned *Value
	if i := slices.IndexFunc(n.Parts, func(part *cpp.Node) bool { return part.Kind == cpp.Return }); i >= 0 {
		returned = &arguments[i]
	}
	leaves, result := f.Dialect.Guard(n.Text, arguments, returned)
	if len(n.Parts) > 1 && n.Parts[1].Kind == cpp.Name {
		if status := statusIn(n.Parts[0], "=="); status != nil && status.Text == n.Parts[1].Text {
			result = Failure
		}
	}
	f.branch(leaves, func() { f.leave(result) }, nothing)
}

// Failure is any status but success. All are one, so that paths which fail for different reasons agree.
var Failure = Between(Positive)

// statusIn gives the variable that a condition compares with success, or nil.
func statusIn(condition *cpp.Node, operator string) *cpp.Node {
	if condition.Kind == cpp.Binary && condition.Text == operator &&
		condition.Parts[0].Kind == cpp.Name && strings.HasSuffix(condition.Parts[1].Text, "_SUCCESS") {
		return condition.Parts[0]
	}
	return nil
}

func isMacro(name string) bool { return name == strings.ToUpper(name) }
