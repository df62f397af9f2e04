package cpp

import "strings"

// Kind tells what a Node is, and so what its Text and Parts hold.
type Kind uint8

// Expressions, then statements. A part that the source leaves out is nil.
const (
	Unread   Kind = iota // a string, a lambda, or another expression of no interest
	Number               // Text
	Name                 // Text, with its namespaces
	Call                 // Text; the arguments, of which a macro's may be a Return
	Method               // Text; the receiver, then the arguments
	Index                // the indexed, the index
	Braces               // the elements
	Unary                // Text; the operand
	Binary               // Text; the operands
	Choice               // condition, then, else
	Assign               // Text; the target, the value
	Declare              // Text; the value
	Unpack               // the value, then a Name for each of its elements
	Block                // the statements
	Sequence             // the same, with no scope of their own
	If                   // condition, then, else
	Loop                 // condition, body, step
	ForEach              // Text; the range, the body
	Switch               // the subject, then statements among which are Cases
	Case                 // the label, which default lacks
	Return               // the value
	Break
	Continue
	Throw
	Opaque // a Name for each word in it
)

// Node is an expression or a statement.
type Node struct {
	Kind  Kind
	Text  string
	Parts []*Node
}

func node(kind Kind, text string, parts ...*Node) *Node {
	return &Node{Kind: kind, Text: text, Parts: parts}
}

// Unqualified strips the namespaces from a name.
func Unqualified(name string) string { return name[strings.LastIndexByte(name, ':')+1:] }
