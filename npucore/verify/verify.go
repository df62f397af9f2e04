// Package verify plans the calls that measure the rules on some runtime, and concludes from how
// they ended. Making the calls is left to Python.
package verify

import (
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/errkind"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/ops"
)

// Setting is what the rules are tried on.
type Setting struct {
	Chip     string            `json:"chip"`
	Cards    int               `json:"cards"`
	Builtin  bool              `json:"builtin"`
	Versions map[string]string `json:"versions"`
}

// Check is one trial of one rule.
type Check struct {
	Rule   string          `json:"rule"`
	Effect findings.Effect `json:"effect"`
	Source string          `json:"source"`
	limits.Trial
	// Silent rules show only in the result.
	Silent bool `json:"silent"`
	// Skip says why the calls are not made. It is empty if they are.
	Skip string `json:"skip"`
}

// Plan lists the checks of the rules whose IDs start with only.
func Plan(setting Setting, only string) ([]Check, error) {
	chip, known := chips.Find(setting.Chip)
	if !known {
		return nil, errkind.Value.Errorf("there are no rules for the chip %q", setting.Chip)
	}
	var checks []Check
	seen := map[Check]bool{}
	for _, rule := range rules(chip) {
		if check := checkOf(rule, setting); strings.HasPrefix(rule.ID, only) && !seen[check] {
			seen[check] = true
			checks = append(checks, check)
		}
	}
	if checks == nil {
		return nil, errkind.Value.Errorf("no rule for %s has a name that starts with %q; try dtype/ or collective/", chip.Name, only)
	}
	// A group of ranks is dear to start, so its checks stand together.
	slices.SortStableFunc(checks, func(a, b Check) int { return a.Ranks - b.Ranks })
	return checks, nil
}

func rules(chip chips.Chip) []limits.Rule {
	all := append(limits.InEveryKernel(chip), ops.Fallbacks()...)
	for _, listed := range limits.Catalog(chip) {
		all = append(all, listed.Rule)
	}
	return all
}

// Sources returns a function that gives a rule's source for an op, or nothing.
func Sources(chip chips.Chip) func(rule, op string) string {
	byRule := map[string]string{}
	for _, rule := range slices.Backward(rules(chip)) {
		byRule[rule.ID] = rule.Source
	}
	return func(rule, op string) string {
		for _, own := range limits.For(chip, limits.ParseOp(op)) {
			if own.ID == rule {
				return own.Source
			}
		}
		return byRule[rule]
	}
}

func checkOf(rule limits.Rule, setting Setting) Check {
	check := Check{Rule: rule.ID, Effect: rule.Effect(), Source: rule.Source, Trial: rule.Trial, Silent: rule.Silent}
	// The vendor prints most warnings once in a process.
	check.Alone = check.Alone || check.Warns != "" && !setting.Builtin
	switch {
	case max(check.Ranks, check.Cards) > setting.Cards:
		check.Skip = "it needs more cards"
	case setting.Builtin:
	case check.Effect == findings.Corrupts && rule.Kind != findings.Result:
		check.Skip = "a card would show it only by chance"
	case check.Effect == findings.Needs:
		check.Skip = "it depends on what else is installed"
	case check.Effect == findings.Slows && check.Warns == "":
		check.Skip = "a card is slow there in silence"
	}
	return check
}
