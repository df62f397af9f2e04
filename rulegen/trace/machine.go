package trace

import (
	"slices"

	"torchnpugo/rulegen/cpp"
)

// Dialect gives meaning to the names that a library uses and does not define.
type Dialect interface {
	Constant(name string) Value
	// Call is asked first, so it can stand in for a function of the library.
	Call(name string, arguments Arguments) (result Value, known bool)
	Method(receiver Value, name string, arguments Arguments) Value
	// Guard says whether a macro returns from the function that it is in, and with what. Where
	// the macro's arguments hold a return statement, returned is its value.
	Guard(macro string, arguments Arguments, returned *Value) (leaves, result Value)
	// Fits is false only if an overload cannot take the argument.
	Fits(parameter cpp.Parameter, argument Value) bool
}

// Machine runs the functions of one library.
type Machine struct {
	Library cpp.Library
	Dialect Dialect

	running   []*cpp.Definition
	hasEnough bool
	// What each name that is not a local variable has been found to mean.
	constants map[*cpp.Node]Value
	overloads map[*cpp.Node][]*cpp.Definition
}

// New makes a machine. The dialect's constants must not change.
func New(library cpp.Library, dialect Dialect) *Machine {
	return &Machine{Library: library, Dialect: dialect, constants: map[*cpp.Node]Value{}, overloads: map[*cpp.Node][]*cpp.Definition{}}
}

// Run gives what a function returns, which is Never if every path ends in an error.
func (m *Machine) Run(function *cpp.Definition, arguments Arguments) Value {
	m.hasEnough = false
	if result, _ := m.run(function, arguments); !m.hasEnough {
		return result
	}
	return Value{}
}

// run also gives the parameters as the function leaves them.
func (m *Machine) run(function *cpp.Definition, arguments Arguments) (Value, state) {
	if slices.Contains(m.running, function) {
		return Value{}, nil
	}
	m.running = append(m.running, function)
	defer func() { m.running = m.running[:len(m.running)-1] }()
	f := frame{Machine: m, file: function.File, state: make(state, 0, 16), result: Value{Kind: Never}}
	for i, parameter := range function.Parameters {
		f.state = append(f.state, variable{parameter.Name, arguments.At(i)})
	}
	f.execute(function.Body())
	f.leave(Value{})
	return f.result, f.atExit
}

func (m *Machine) constant(name, file string) Value {
	switch cpp.Unqualified(name) {
	case "true", "false":
		return Bool(name == "true")
	case "nullptr", "nullopt":
		return Value{Kind: None}
	}
	if value := m.Dialect.Constant(name); value.Kind != Unknown {
		return value
	}
	value := Value{Kind: Never}
	for _, definition := range m.Library.Find(cpp.Unqualified(name), file) {
		if !definition.IsFunction {
			f := frame{Machine: m, file: definition.File, state: state{}}
			value = Join(value, f.evaluate(definition.Body()))
		}
	}
	if value.Kind == Never {
		return Value{}
	}
	return value
}

func (m *Machine) takes(function *cpp.Definition, arguments Arguments) bool {
	for i, parameter := range function.Parameters {
		if i >= len(arguments) && !parameter.HasDefault || !m.Dialect.Fits(parameter, arguments.At(i)) {
			return false
		}
	}
	return function.IsFunction && len(arguments) <= len(function.Parameters)
}

type variable struct {
	name  string
	value Value
}

// state holds the variables in scope, innermost last. It is nil where no path leads.
type state []variable

func (s state) find(name string) *Value {
	for i := len(s) - 1; i >= 0; i-- {
		if s[i].name == name {
			return &s[i].value
		}
	}
	return nil
}

// with joins another path into this one, which it may overwrite.
func (s state) with(other state) state {
	if s == nil {
		return slices.Clone(other)
	}
	if other != nil {
		s = s[:min(len(s), len(other))]
		for i := range s {
			s[i].value = Join(s[i].value, other[i].value)
		}
	}
	return s
}

// frame is one call in progress.
type frame struct {
	*Machine
	file   string
	state  state
	result Value
	// The paths that have returned, and that have left the innermost loop or its round.
	atExit, atBreak, atContinue state
}

func (f *frame) leave(result Value) {
	if f.state != nil {
		f.result, f.atExit, f.state = Join(f.result, result), f.atExit.with(f.state), nil
	}
}

// branch takes one way, or both.
func (f *frame) branch(condition Value, then, otherwise func()) {
	switch {
	case condition.IsTrue():
		then()
	case condition.IsFalse():
		otherwise()
	default:
		other := slices.Clone(f.state)
		then()
		f.state, other = other, f.state
		otherwise()
		f.state = f.state.with(other)
	}
}

func nothing() {}
