package session

import (
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/ops"
)

// Judge puts a call to its op's rules, in the mode that the devices are in now. They must have started.
func (s *Session) Judge(record *ops.Record, arguments []limits.Argument) limits.Judgement {
	target := chips.Target{Chip: s.Started().Chip()}
	target.JIT = s.Options.CompilesOps(target.CompilesByDefault())
	judgement := limits.Judge(record.Rules, target, limits.Call{Op: record.Op, Arguments: arguments})
	for i, finding := range judgement.Findings {
		if finding.Kind == findings.CPUFallback && s.environment()["TORCH_NPU_FALLBACK_CPU_DISABLE"] == "1" {
			judgement.Findings[i] = limits.Forbidden(finding)
		}
	}
	return judgement
}

// Findings lists what has been noted, oldest first.
func (s *Session) Findings() []findings.Entry { return s.log.Entries() }

// Origin says where in a Python program a call was made.
type Origin struct {
	findings.Site        // the user's line
	Caller        string // the module that made the call itself, which may be a library's
}

// Note counts the findings of one call, and says what to tell the user. The devices must have started.
func (s *Session) Note(origin Origin, found []findings.Finding) findings.Verdict {
	found = slices.DeleteFunc(slices.Clone(found), func(f findings.Finding) bool { return f.IsExcusedIn(origin.Caller) })
	verdict := s.log.Note(origin.Site, found, s.Started().Strict())
	// The verdict may well end the process. A higher count can wait for the next tick.
	if recorder := s.recorder.Load(); recorder != nil && verdict.IsNews {
		recorder.Flush()
	}
	return verdict
}
