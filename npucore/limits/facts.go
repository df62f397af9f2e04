package limits

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"torchnpugo/npucore/chips"
)

// fact is a row of the tables that rulegen writes: something on which op-plugin, the code of an
// aclnn function and its page agree. The rows are sorted by op.
type fact struct {
	op        string // a stem
	arguments string // separated by spaces
	kind      factKind
	families  familySet
	function  string
	// What is in neither set is in doubt.
	accepted, refused DTypes
	maxRank           int
	// plural says that it holds only of tensors with several elements.
	plural bool
	// forms holds overloads such as "add_.Tensor", separated by spaces. Empty means all.
	forms string
}

// others, as a fact's refused dtypes, means all that it does not accept.
const others DTypes = 1 << 63

type factKind uint8

const (
	alone    factKind = iota // one argument is refused in these dtypes, whatever the others are
	together                 // the arguments are refused if they all have one of these dtypes
	ranked                   // one argument has at most maxRank dimensions
	matched                  // two arguments cannot have two different ones of these dtypes
)

// To compile ops at run time passes aclnn's checks by. Older chips do so by default, and have no facts.
type familySet uint8

const (
	onA2 familySet = 1 << iota
	onA3
	onA5
	onAll = onA2 | onA3 | onA5
)

func (f familySet) hold(chip chips.Chip) bool {
	i := slices.Index(fromA2, chip.Family)
	return i >= 0 && f&(1<<i) != 0
}

// origin is where an aclnn function's code and page are. The rows are sorted by function.
type origin struct{ function, repository, folder string }

const (
	opsMath = "hicann/ops-math"
	opsNN   = "hicann/ops-nn"
)

func (f fact) source() string {
	found := origins[sort.Search(len(origins), func(i int) bool { return origins[i].function >= f.function })]
	return found.folder + " in " + found.repository
}

// key is the name under which Lookup would find the fact's plainest form. One that takes a number
// comes last, since PyTorch turns many of those into the form that takes a tensor.
func (f fact) key() string {
	forms := strings.Fields(f.forms)
	if i := slices.IndexFunc(forms, func(form string) bool { return !takesNumber(form) }); i >= 0 {
		return forms[i]
	}
	return cmp.Or(first(forms), f.op)
}

func takesNumber(form string) bool { return strings.Contains(form, "Scalar") }

func factsOf(chip chips.Chip, op Op, kinds ...factKind) []fact {
	form := strings.TrimSuffix(op.Name+"."+op.Overload, ".")
	return slices.DeleteFunc(factsOfAnyForm(chip, op, kinds...), func(f fact) bool {
		return f.forms != "" && !slices.Contains(strings.Fields(f.forms), form)
	})
}

func factsOfAnyForm(chip chips.Chip, op Op, kinds ...factKind) (found []fact) {
	stem := op.Stem()
	for _, f := range facts[sort.Search(len(facts), func(i int) bool { return facts[i].op >= stem }):] {
		if f.op != stem || op.Namespace != Aten {
			break
		}
		if f.families.hold(chip) && slices.Contains(kinds, f.kind) {
			if f.refused == others {
				f.refused = (common | exotic) &^ f.accepted
			}
			found = append(found, f)
		}
	}
	return found
}

// Accepted gives the dtypes that a card is known to take in one argument of an aten op. It may take
// more: a dtype that is neither Accepted nor Refused is one on which the sources differ or are silent.
func Accepted(chip chips.Chip, op Op, argument string) (dtypes DTypes) {
	for _, f := range factsOf(chip, op, alone) {
		if f.arguments == argument {
			dtypes |= f.accepted
		}
	}
	return dtypes &^ Refused(chip, op, argument)
}

// Refused gives the dtypes that a card refuses in one argument of an aten op, at least if the other
// tensors have the same.
func Refused(chip chips.Chip, op Op, argument string) (dtypes DTypes) {
	for _, f := range factsOf(chip, op, alone, together) {
		if slices.Contains(strings.Fields(f.arguments), argument) {
			dtypes |= f.refused
		}
	}
	return dtypes
}

func opsWithFacts() map[string][]string {
	named := map[string][]string{}
	for _, f := range facts {
		named[f.key()] = append(named[f.key()], strings.Fields(f.arguments)...)
	}
	return named
}

func rulesFromFacts(chip chips.Chip, op Op) []Rule {
	return slices.Concat(dtypeRules(chip, op), rankRules(chip, op), matchRules(chip, op))
}

// tensors gives those of one argument that the fact speaks of.
func (f fact) tensors(call Call, argument string) []Tensor {
	tensors := call.Get(argument).Tensors
	if slices.ContainsFunc(tensors, func(t Tensor) bool { return !t.OnCard || f.plural && !t.isPlural() }) {
		return nil
	}
	return tensors
}

// hasEmptyInput reports a call of which the facts do not speak: kernels often return at once from
// it. A tensor for the result is another matter, since it is resized first.
func hasEmptyInput(call Call) bool {
	return slices.ContainsFunc(call.Arguments, func(a Argument) bool {
		return !a.IsOut && slices.ContainsFunc(a.Tensors, Tensor.isEmpty)
	})
}

// breachOf puts a call to each fact in turn. complaint gives aclnn's words, or nothing.
func breachOf(facts []fact, complaint func(fact, Call) string) func(chips.Target, Call) string {
	return func(target chips.Target, call Call) string {
		for _, f := range facts {
			if words := complaint(f, call); words != "" && !target.JIT && !hasEmptyInput(call) {
				return aclnnError(call.Op, f.function, target, words, f.source())
			}
		}
		return ""
	}
}

func aclnnError(op Op, function string, target chips.Target, words, source string) string {
	return fmt.Sprintf("%s: call %s failed on %s. AclNN_Parameter_Error(EZ1001): %s See %s.", op.Stem(), function, target.Name, words, source)
}
