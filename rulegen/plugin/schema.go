package plugin

import (
	"regexp"
	"slices"
	"strings"
)

// Class is as much of an argument's type as tells overloads apart.
type Class uint8

// The classes.
const (
	Plain Class = iota
	Tensor
	TensorList
	Scalar
	ScalarType
	Integers
	Names
)

// Argument is one in a schema.
type Argument struct {
	Name, Type string
	Class      Class
	Optional   bool
	// IsOut marks a tensor that the op only writes.
	IsOut bool
}

// Schema declares one overload of an aten op.
type Schema struct {
	Name, Overload string
	Arguments      []Argument
}

var (
	schemaForm   = regexp.MustCompile(`^(\w+)\.?(\w*)\((.*?)\) ->`)
	listDefault  = regexp.MustCompile(`=\[[^]]*\]`)
	argumentForm = regexp.MustCompile(`^(.+) (\w+)(=.*)?$`)
)

func parseSchema(text string) (schema Schema, ok bool) {
	match := schemaForm.FindStringSubmatch(text)
	if match == nil {
		return schema, false
	}
	schema.Name, schema.Overload = match[1], match[2]
	byKeyword := false
	for declared := range strings.SplitSeq(listDefault.ReplaceAllString(match[3], ""), ",") {
		byKeyword = byKeyword || strings.TrimSpace(declared) == "*"
		if parts := argumentForm.FindStringSubmatch(strings.TrimSpace(declared)); parts != nil {
			schema.Arguments = append(schema.Arguments, Argument{
				Name: parts[2], Type: parts[1], Class: classInSchema(parts[1]),
				Optional: strings.Contains(parts[1], "?"), IsOut: byKeyword && strings.Contains(parts[1], "!"),
			})
		}
	}
	return schema, true
}

// String gives a name such as "add_.Tensor".
func (s Schema) String() string { return strings.TrimSuffix(s.Name+"."+s.Overload, ".") }

// Stem is the name that an op shares with its in-place form.
func (s Schema) Stem() string {
	if strings.HasSuffix(s.Name, "__") {
		return s.Name
	}
	return strings.TrimSuffix(s.Name, "_")
}

// HasOut reports whether this is an out= form.
func (s Schema) HasOut() bool {
	return slices.ContainsFunc(s.Arguments, func(a Argument) bool { return a.IsOut })
}

// Index gives the position of an argument, or -1.
func (s Schema) Index(name string) int {
	return slices.IndexFunc(s.Arguments, func(a Argument) bool { return a.Name == name })
}

func (s Schema) functionName() string {
	if s.HasOut() {
		return s.Name + "_out"
	}
	return s.Name
}

func classInSchema(typeName string) Class {
	isList := strings.Contains(typeName, "[")
	switch base := typeName[:strings.IndexAny(typeName+"?", "?[(")]; {
	case base == "Tensor" && isList:
		return TensorList
	case base == "Tensor":
		return Tensor
	case base == "Scalar" && !isList:
		return Scalar
	case base == "ScalarType":
		return ScalarType
	case base == "Dimname":
		return Names
	case (base == "int" || base == "SymInt") && isList:
		return Integers
	}
	return Plain
}

func classInCode(typeName string) Class {
	has := func(words ...string) bool {
		return slices.ContainsFunc(strings.Fields(typeName), func(word string) bool { return slices.Contains(words, word) })
	}
	isList := has("ArrayRef", "List", "vector", "SmallVector")
	switch {
	case has("TensorList", "ITensorListRef", "MaterializedITensorListRef") || has("Tensor") && isList:
		return TensorList
	case has("Tensor"):
		return Tensor
	case has("Scalar") && !isList:
		return Scalar
	case has("ScalarType"):
		return ScalarType
	case has("Dimname", "DimnameList"):
		return Names
	case has("IntArrayRef", "OptionalIntArrayRef", "SymIntArrayRef", "OptionalSymIntArrayRef") || has("int64_t") && isList:
		return Integers
	}
	return Plain
}

// typesInCode has a C++ type for each class.
var typesInCode = map[Class]string{
	Plain: "auto", Tensor: "at::Tensor", TensorList: "at::TensorList", Scalar: "at::Scalar",
	ScalarType: "at::ScalarType", Integers: "at::IntArrayRef", Names: "at::Dimname",
}
