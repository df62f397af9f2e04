package limits

import (
	"fmt"
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// opCheck is one check or branch in the code of an op: in op-plugin's kernel, or in the aclnn
// function that it calls. docs/differences.md says which code has been gone through.
type opCheck struct {
	id    string
	kind  findings.Kind
	ops   string // keyed as Lookup says, and separated by spaces; a final * takes any ending
	reads string // the arguments
	on    []chips.Family
	// calledBy names the only Python functions whose calls count, where others reach the op and drop
	// the result in question.
	calledBy string
	// viaAclnn says that the check is passed by when ops are compiled at run time.
	viaAclnn bool
	suspects map[string]Values
	filter   Oddities
	when     func(Call) bool         // nil for every call
	inMode   func(chips.Target) bool // nil for every mode
	override Override
	silent   bool
	says     string
	remedy   string
	source   string
	trial    Trial
}

var (
	beforeA2   = []chips.Family{chips.Ascend910, chips.Ascend310P, chips.Ascend310B}
	a2AndA3    = []chips.Family{chips.A2, chips.A3}
	onlyA5     = []chips.Family{chips.A5}
	fromA2     = slices.Concat(a2AndA3, onlyA5)
	beforeA5   = slices.Concat(beforeA2, a2AndA3)
	everyChip  = slices.Concat(beforeA5, onlyA5)
	atenChecks = slices.Concat(refusals, slowPaths, otherResults, tiledChecks)
)

func inOpPlugin(file string) string { return "op_plugin/ops/opapi/" + file + " in Ascend/op-plugin" }

// bookOf makes a book of a table.
func bookOf(namespace string, table []opCheck) book {
	named := func() map[string][]string {
		named := map[string][]string{}
		for _, check := range table {
			for _, key := range strings.Fields(check.ops) {
				if !strings.HasSuffix(key, "*") {
					named[key] = append(named[key], strings.Fields(check.reads)...)
				}
			}
		}
		return named
	}
	return book{namespace, named, func(chip chips.Chip, op Op) (rules []Rule) {
		for _, check := range table {
			if slices.Contains(check.on, chip.Family) && check.names(op) {
				rules = append(rules, check.rule())
			}
		}
		return rules
	}}
}

func (c opCheck) names(op Op) bool {
	return slices.ContainsFunc(strings.Fields(c.ops), func(key string) bool {
		prefix, isPrefix := strings.CutSuffix(key, "*")
		return key == op.Stem() || key == op.Name+"."+op.Overload || isPrefix && strings.HasPrefix(op.Name, prefix)
	})
}

func (c opCheck) rule() Rule {
	return Rule{
		ID: c.id, Kind: c.kind, Source: c.source, Suspects: c.suspects, Oddities: c.filter, Trial: c.trial,
		Override: c.override, Silent: c.silent, remedy: c.remedy,
		breach: func(target chips.Target, call Call) string {
			if c.viaAclnn && target.JIT || c.inMode != nil && !c.inMode(target) || c.when != nil && !c.when(call) {
				return ""
			}
			return fmt.Sprintf("%s on %s: %s", call.Op.Stem(), target.Name, c.says)
		},
	}
}

// CountsFrom reports whether a breach of a rule counts when a Python function of that name made the call.
func CountsFrom(rule, function string) bool {
	return !slices.ContainsFunc(otherResults, func(c opCheck) bool {
		return c.id == rule && c.calledBy != "" && !slices.Contains(strings.Fields(c.calledBy), function)
	})
}

func holds(argument string, dtypes DTypes) func(Call) bool {
	return func(call Call) bool { return call.Get(argument).holding(dtypes) != 0 }
}

// along reads a list that has an entry for each axis, or one for all.
func (a Argument) along(axis int) int64 {
	if axis < len(a.Integers) {
		return a.Integers[axis]
	}
	return a.Integer()
}

func (a Argument) exceeds(most int64) bool {
	return slices.ContainsFunc(a.Integers, func(n int64) bool { return n > most })
}

// extent is the size of a dimension, which may count from the end. It is 0 if there is none.
func (t Tensor) extent(dim int) int64 {
	if dim < 0 {
		dim += len(t.Shape)
	}
	if dim < 0 || dim >= len(t.Shape) {
		return 0
	}
	return t.Shape[dim]
}

func (t Tensor) elementCount() int64 {
	count := int64(1)
	for _, size := range t.Shape {
		count *= size
	}
	return count
}

// isStretchedBy reports whether a broadcast with the other tensor gives a new shape.
func (t Tensor) isStretchedBy(other Tensor) bool {
	for dim := -len(other.Shape); dim < 0; dim++ {
		if t.extent(dim) == 1 && other.extent(dim) > 1 {
			return true
		}
	}
	return t.OnCard && len(other.Shape) > len(t.Shape)
}
