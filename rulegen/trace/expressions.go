package trace

import (
	"slices"
	"strconv"
	"strings"

	"torchnpugo/rulegen/cpp"
)

func (f *frame) evaluate(n *cpp.Node) (value Value) {
	if n == nil || f.state == nil {
		return Value{}
	}
	switch n.Kind {
	case cpp.Number:
		if number, err := strconv.ParseInt(strings.TrimRight(n.Text, "uUlL"), 0, 64); err == nil {
			return Int(number)
		}
	case cpp.Name:
		return f.lookUp(n)
	case cpp.Braces:
		items := []Value(f.evaluateAll(n.Parts))
		return Value{Kind: List, Items: &items}
	case cpp.Index:
		return f.evaluateAll(n.Parts)[0].element()
	case cpp.Unary:
		return f.unary(n)
	case cpp.Binary:
		return f.binary(n)
	case cpp.Choice:
		value = Value{Kind: Never}
		f.branch(f.evaluate(n.Parts[0]),
			func() { value = Join(value, f.evaluate(n.Parts[1])) }, func() { value = Join(value, f.evaluate(n.Parts[2])) })
	case cpp.Assign:
		if assigned := f.evaluate(n.Parts[1]); n.Text == "=" {
			value = assigned
		}
		f.assign(n.Parts[0], value)
	case cpp.Method:
		return f.method(n)
	case cpp.Call:
		if value = f.call(n); value.Kind == Never || value.Kind == Enough {
			f.state, f.hasEnough = nil, f.hasEnough || value.Kind == Enough
		}
	case cpp.Return: // as a macro's argument
		return f.evaluate(n.Parts[0])
	}
	return value
}

func (f *frame) evaluateAll(nodes []*cpp.Node) Arguments {
	values := make(Arguments, len(nodes))
	for i, n := range nodes {
		values[i] = f.evaluate(n)
	}
	return values
}

func (f *frame) lookUp(name *cpp.Node) Value {
	if local := f.state.find(name.Text); local != nil {
		return *local
	}
	if _, isKnown := f.constants[name]; !isKnown {
		f.constants[name] = Value{} // in case it is defined by itself
		f.constants[name] = f.constant(name.Text, f.file)
	}
	return f.constants[name]
}

// assign forgets a variable of which only a part is written, as by x[i], *x or std::tie(x, y).
func (f *frame) assign(target *cpp.Node, value Value) {
	if target == nil {
		return
	}
	if local := f.state.find(target.Text); target.Kind == cpp.Name && local != nil {
		*local = value
	}
	for i, part := range target.Parts {
		if i == 0 || target.Kind == cpp.Call {
			f.assign(part, Value{})
		}
	}
}

func (v Value) element() Value {
	switch v.Kind {
	case Tensors:
		return v.As(Tensor)
	case Shape:
		return Between(Positive)
	}
	return Value{}
}

func (f *frame) unary(n *cpp.Node) Value {
	switch operand := f.evaluate(n.Parts[0]); n.Text {
	case "!":
		return operand.Not()
	case "*":
		return operand
	case "-":
		return arithmetic("-", Int(0), operand)
	case "&":
		f.assign(n.Parts[0], Value{})
	}
	return Value{}
}

func (f *frame) binary(n *cpp.Node) Value {
	a := f.evaluate(n.Parts[0])
	var b Value
	second := func() { b = f.evaluate(n.Parts[1]) }
	switch n.Text {
	case "&&":
		f.branch(a, second, nothing)
		return Or(a.Not(), b.Not()).Not()
	case "||":
		f.branch(a, nothing, second)
		return Or(a, b)
	}
	switch second(); n.Text {
	case "==":
		return Equal(a, b)
	case "!=":
		return Equal(a, b).Not()
	case "<":
		return Less(a, b)
	case ">":
		return Less(b, a)
	case "<=":
		return Less(b, a).Not()
	case ">=":
		return Less(a, b).Not()
	}
	return arithmetic(n.Text, a, b)
}

func arithmetic(operator string, a, b Value) Value {
	switch {
	case a.Kind == Tensors: // a pointer into a list
		return a
	case a != Int(a.Low) || b != Int(b.Low):
	case operator == "+":
		return Int(a.Low + b.Low)
	case operator == "-":
		return Int(a.Low - b.Low)
	}
	return Value{}
}

var mutators = strings.Fields("push_back emplace_back emplace insert erase clear resize pop_back assign swap AppendDim")

// search gives None for the end of a container, and else the entry of a map, or something true.
func search(list, item Value) Value {
	switch found := list.Contains(item); {
	case found.IsTrue():
		return Value{Present: true}
	case found.IsFalse():
		return Value{Kind: None}
	case list.Kind != List:
		return Value{}
	}
	for _, entry := range *list.Items {
		if entry.Kind != List || len(*entry.Items) != 2 {
			return Value{}
		}
		if matches := Equal((*entry.Items)[0], item); matches.IsTrue() {
			entry.Present = true
			return entry
		} else if !matches.IsFalse() {
			return Value{}
		}
	}
	return Value{Kind: None}
}

func (v Value) item(i int) Value {
	if v.Kind != List {
		return Value{}
	}
	return Arguments(*v.Items).At(i)
}

func (f *frame) method(n *cpp.Node) Value {
	all := f.evaluateAll(n.Parts)
	receiver, name, arguments := all[0], n.Text, all[1:]
	switch {
	case strings.HasSuffix(name, "_back") && arguments.At(0).Kind == Tensor && receiver.Kind == None:
		f.assign(n.Parts[0], arguments[0].As(Tensors))
	case strings.HasSuffix(name, "_back") && arguments.At(0).Kind == Tensor:
		f.assign(n.Parts[0], Join(receiver, arguments[0].As(Tensors)))
	case slices.Contains(mutators, name) || strings.HasPrefix(name, "Set") && !strings.HasSuffix(name, "Format"):
		f.assign(n.Parts[0], Value{})
	case receiver.Kind == List && name == "begin":
		return receiver
	case receiver.Kind == List && name == "end":
		return Value{Kind: None}
	case receiver.Kind == List && name == "second":
		return receiver.item(1)
	case receiver.Kind == List && name == "at":
		return search(receiver, arguments.At(0)).item(1)
	case receiver.Kind == List && name == "find":
		return search(receiver, arguments.At(0))
	case receiver.Kind == List && name == "count":
		return receiver.Contains(arguments.At(0))
	case name == "at" || name == "front" || name == "back":
		return receiver.element()
	case strings.HasSuffix(name, "_") && n.Parts[0].Kind == cpp.Name: // PyTorch's in-place forms
		f.assign(n.Parts[0], f.Dialect.Method(receiver, name, arguments))
		fallthrough
	default:
		return f.Dialect.Method(receiver, name, arguments)
	}
	return Value{}
}

func (f *frame) call(n *cpp.Node) Value {
	if strings.HasPrefix(n.Text, "OP_LOG") {
		return Value{}
	}
	arguments := f.evaluateAll(n.Parts)
	if f.state == nil {
		return Value{}
	}
	switch n.Text {
	case "static_cast", "const_cast", "std::move":
		return arguments.At(0)
	case "std::make_pair", "std::make_tuple":
		return Value{Kind: List, Items: (*[]Value)(&arguments)}
	case "std::find":
		return search(arguments.At(0), arguments.At(2))
	}
	if isMacro(n.Text) && strings.HasPrefix(n.Text, "EXEC_") && len(n.Parts) > 0 { // it names a function
		return f.known(n.Text+" "+n.Parts[0].Text, arguments[1:])
	}
	if result, known := f.Dialect.Call(n.Text, arguments); known {
		return result
	}
	if isMacro(n.Text) {
		f.guard(n, arguments)
		return Value{}
	}
	return f.callOverloads(n, arguments)
}

func (f *frame) known(name string, arguments Arguments) Value {
	result, _ := f.Dialect.Call(name, arguments)
	return result
}

// callOverloads runs every definition that may be meant.
func (f *frame) callOverloads(n *cpp.Node, arguments Arguments) Value {
	overloads, isKnown := f.overloads[n]
	if !isKnown {
		overloads = f.Library.Find(cpp.Unqualified(n.Text), f.file)
		f.overloads[n] = overloads
	}
	result, ran := Value{Kind: Never}, false
	for _, function := range overloads {
		if !f.takes(function, arguments) {
			continue
		}
		returned, after := f.run(function, arguments)
		result, ran = Join(result, returned), true
		for i, parameter := range function.Parameters[:len(arguments)] {
			if parameter.IsWritable() && after != nil && after[i].value != arguments[i] {
				if len(overloads) > 1 {
					after[i].value = Join(after[i].value, arguments[i])
				}
				f.assign(n.Parts[i], after[i].value)
			}
		}
	}
	if !ran {
		return Value{}
	}
	return result
}
