// Package limits holds the rules of what Ascend cards refuse, change or hand to
// the CPU, and the one engine that puts a call to them. A breach is worded as a
// card words it, so that a search for the text finds others' reports.
//
// Every rule has a source, and where the sources leave doubt there is no rule:
// a false failure is worse than a miss. Paths that start with torch_npu/ are in
// Ascend/pytorch at 9e73e708. Ascend/op-plugin at 517f2e7d ties each aten op to
// its aclnn function.
package limits

import (
	"cmp"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// Values is a set of small integers: the values of an enum, or DTypes.
type Values uint64

// AnyTensor stands in Rule.Suspects for every argument that holds tensors.
const AnyTensor = "*"

// Oddities is a set of things that are true of few calls, and cheap to see.
type Oddities uint8

// The oddities.
const (
	MixedDTypes Oddities = 1 << iota // the tensors do not all have one dtype
	Strided                          // some tensor is not contiguous
	Empty                            // some tensor has no elements
	Tiled                            // some tensor of the process has had an internal format
)

// Override is the text that a card takes an argument to be, whatever the call says. So does strict mode.
type Override struct{ Argument, Text string }

// Rule is one thing that a chip treats otherwise than a GPU does.
type Rule struct {
	ID     string // appears in reports
	Kind   findings.Kind
	Source string
	// The next three are the fast filter: a call can break the rule only if one of them matches.
	// With none, every call must be judged.
	Suspects map[string]Values // an argument has a value in its set, or a tensor whose dtype is
	Ranks    Values            // some tensor has one of these ranks
	Oddities Oddities
	// Matched names the arguments whose dtypes a rule for MixedDTypes compares.
	Matched []string
	Trial   Trial
	// Downcasts says that a card gives float32 where the call asks for float64.
	Downcasts bool
	Override  Override
	// Silent rules make no finding. They only have strict mode compute as a card does.
	Silent bool
	// IgnoresArguments says that the op's name and the chip's mode alone decide.
	IgnoresArguments bool

	effect findings.Effect                 // in place of the kind's
	remedy string                          // in place of the kind's
	breach func(chips.Target, Call) string // empty if there is none
}

// Effect is what a card does about a breach.
func (r Rule) Effect() findings.Effect { return cmp.Or(r.effect, r.Kind.Effect()) }

// IsUnfiltered reports whether every call must be put to the rule.
func (r Rule) IsUnfiltered() bool { return r.Suspects == nil && r.Ranks == 0 && r.Oddities == 0 }

// Judgement is what the rules make of a call.
type Judgement struct {
	Findings  []findings.Finding
	Downcasts bool
	Override  Override
}

// Judge puts a call to some rules.
func Judge(rules []Rule, target chips.Target, call Call) (judgement Judgement) {
	for _, rule := range rules {
		message := rule.breach(target, call)
		if message != "" && rule.Override.Argument != "" {
			judgement.Override = rule.Override
		}
		if message != "" && !rule.Silent {
			finding := findings.New(rule.Kind, call.Op.String(), rule.ID, message)
			finding.Effect, finding.Remedy = rule.Effect(), cmp.Or(rule.remedy, finding.Remedy)
			judgement.Findings = append(judgement.Findings, finding)
			judgement.Downcasts = judgement.Downcasts || rule.Downcasts
		}
	}
	return judgement
}

func suspecting[S Values | DTypes](values S, arguments ...string) map[string]Values {
	suspects := map[string]Values{}
	for _, argument := range arguments {
		suspects[argument] = Values(values)
	}
	return suspects
}

func ranksAbove(most int) Values { return ^Values(0) << (most + 1) }
