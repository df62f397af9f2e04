package agree

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/plugin"
)

// Fact is a claim, and where it holds.
type Fact struct {
	Op string // a stem
	// Forms holds overloads such as "add_.Tensor", separated by spaces. If it is empty, the claim
	// holds of every form that has its arguments.
	Forms    string
	Families []chip.Family
	Function string
	Claim
}

// Facts asks about every op, and gives the answers in a fixed order.
func Facts(sources Sources) (facts []Fact) {
	byStem := map[string][]plugin.Kernel{}
	for _, kernel := range sources.Plugin.Kernels {
		byStem[kernel.Stem()] = append(byStem[kernel.Stem()], kernel)
	}
	for _, stem := range slices.Sorted(maps.Keys(byStem)) {
		var ofOp []Fact
		for _, family := range chip.All {
			for _, fact := range factsOn(sources, family, byStem[stem]) {
				if i := slices.IndexFunc(ofOp, fact.differsOnlyByFamily); i >= 0 {
					ofOp[i].Families = append(ofOp[i].Families, family)
				} else {
					ofOp = append(ofOp, fact)
				}
			}
		}
		facts = append(facts, ofOp...)
	}
	return facts
}

func (f Fact) differsOnlyByFamily(other Fact) bool {
	return f.Claim == other.Claim && f.Forms == other.Forms && f.Function == other.Function
}

func factsOn(sources Sources, family chip.Family, kernels []plugin.Kernel) (facts []Fact) {
	// The plainest form comes first, and so names the function.
	slices.SortStableFunc(kernels, func(a, b plugin.Kernel) int { return cmp.Compare(formOrder(a), formOrder(b)) })
	forms, functions := map[Claim][]string{}, claims{}
	for _, kernel := range kernels {
		for claim, function := range (subject{sources, kernel, family}).probe() {
			forms[claim], functions[claim] = append(forms[claim], kernel.String()), cmp.Or(functions[claim], function)
		}
	}
	for claim, holding := range forms {
		fact := Fact{Op: kernels[0].Stem(), Families: []chip.Family{family}, Function: functions[claim], Claim: claim}
		if slices.ContainsFunc(kernels, func(k plugin.Kernel) bool { return hasTensors(k, claim) && !slices.Contains(holding, k.String()) }) {
			fact.Forms = strings.Join(holding, " ")
		}
		facts = append(facts, fact)
	}
	slices.SortFunc(facts, func(a, b Fact) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(position(kernels, a), position(kernels, b)),
			cmp.Compare(a.Arguments, b.Arguments), cmp.Compare(a.Forms, b.Forms))
	})
	return facts
}

func formOrder(kernel plugin.Kernel) int {
	switch {
	case kernel.HasOut():
		return 2
	case kernel.Name != kernel.Stem():
		return 1
	}
	return 0
}

func hasTensors(kernel plugin.Kernel, claim Claim) bool {
	return !slices.ContainsFunc(strings.Fields(claim.Arguments), func(name string) bool {
		i := kernel.Index(name)
		return i < 0 || kernel.Arguments[i].Class != plugin.Tensor && kernel.Arguments[i].Class != plugin.TensorList
	})
}

// position is that of a fact's first argument, in the first form that has it.
func position(kernels []plugin.Kernel, fact Fact) int {
	i := slices.IndexFunc(kernels, func(k plugin.Kernel) bool { return hasTensors(k, fact.Claim) })
	return kernels[i].Index(strings.Fields(fact.Arguments)[0])
}
