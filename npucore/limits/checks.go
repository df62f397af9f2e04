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
	on    families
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
	effect   findings.Effect // empty for the kind's
	says     string
	remedy   string
	source   string
	trial    Trial
}

var atenChecks = slices.Concat(refusals, slowPaths, otherResults, tiledChecks)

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
		Override: c.override, Silent: c.silent, IgnoresArguments: c.when == nil, effect: c.effect, remedy: c.remedy,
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
