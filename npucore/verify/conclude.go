package verify

import (
	"slices"
	"strings"

	"torchnpugo/npucore/findings"
)

// Ending is how a piece of a trial ended, on the rank where it went worst.
type Ending string

// The endings.
const (
	Passed  Ending = "passed"
	Raised  Ending = "raised"
	Died    Ending = "died"
	Hung    Ending = "hung"
	Lacking Ending = "lacking" // this release of torch or torch_npu lacks a name
	Faulty  Ending = "faulty"  // the piece itself is wrong
)

// Observation is what came of one piece.
type Observation struct {
	Ending Ending `json:"ending"`
	Error  string `json:"error"`
	Output string `json:"output"`
	// Found holds the rules that the built-in device reported. It is nil if none started.
	Found []string `json:"found"`
}

// Outcome says whether a runtime does as a rule says.
type Outcome string

// The outcomes.
const (
	Agrees     Outcome = "agrees"
	Disagrees  Outcome = "disagrees"
	Unmeasured Outcome = "unmeasured"
)

// Result is a check that has been made.
type Result struct {
	Check
	Breaking Observation `json:"breaking"`
	Keeping  Observation `json:"keeping"`
	Outcome  Outcome     `json:"outcome"`
	Reason   string      `json:"reason"`
}

// Report is all that verify has learnt.
type Report struct {
	Version int `json:"version"`
	Setting
	Rules []Result `json:"rules"`
}

// Conclude gives each result its outcome.
func Conclude(setting Setting, results []Result) Report {
	for i, result := range results {
		results[i].Outcome, results[i].Reason = result.conclude(setting.Builtin)
	}
	return Report{1, setting, results}
}

// Count returns the number of results with an outcome.
func (r Report) Count(outcome Outcome) (n int) {
	for _, result := range r.Rules {
		if result.Outcome == outcome {
			n++
		}
	}
	return n
}

func (r Result) conclude(builtin bool) (Outcome, string) {
	switch {
	case r.Skip != "":
		return Unmeasured, r.Skip
	case r.Breaks == "" || r.Keeps == "":
		return Disagrees, "the rule has no trial"
	case r.Keeping.Ending == Lacking || r.Breaking.Ending == Lacking:
		return Unmeasured, "this release lacks what it calls"
	case r.Keeping.Ending == Faulty || r.Breaking.Ending == Faulty:
		return Disagrees, "the trial is faulty"
	case r.Keeping.Ending != Passed:
		return Disagrees, "the call that should pass " + string(r.Keeping.Ending)
	case r.showsIn(r.Keeping, builtin):
		return Disagrees, "the call that should pass broke the rule"
	case builtin && (r.Breaking.Ending == Died || r.Breaking.Ending == Hung):
		return Disagrees, "the call that should be reported " + string(r.Breaking.Ending)
	case r.Effect == findings.Slows && r.Breaking.Ending != Passed:
		return Disagrees, "the call that should only be slow " + string(r.Breaking.Ending)
	case r.showsIn(r.Breaking, builtin):
		return Agrees, ""
	case r.Breaking.Ending == Passed:
		return Disagrees, "the call that should break the rule passed"
	}
	return Disagrees, "the call that should break the rule failed for another cause"
}

// showsIn reports whether a piece was treated as the rule says. A card names no rule, so there any
// failure counts, which is why a near call must pass.
func (c Check) showsIn(o Observation, builtin bool) bool {
	failed := o.Ending != Passed
	switch {
	case builtin && o.Found != nil && !c.Silent:
		return slices.Contains(o.Found, c.Rule) && (failed || c.Effect != findings.Fails)
	case c.Effect == findings.Slows:
		return strings.Contains(o.Output, c.Warns)
	}
	return failed
}
