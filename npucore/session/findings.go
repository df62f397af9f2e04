package session

import (
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/ops"
	"torchnpugo/npucore/workarounds"
)

const compatibleImpl = "TORCH_NPU_USE_COMPATIBLE_IMPL"

// Judge puts a call to its op's rules, in the mode that the devices are in now. They must have started.
func (s *Session) Judge(record *ops.Record, arguments []limits.Argument) limits.Judgement {
	target, call := s.target(s.Started().Chip()), limits.Call{Op: record.Op, Arguments: arguments}
	judgement := limits.Judge(record.Rules, target, call)
	workarounds.Mark(target, call, judgement.Findings)
	for i, finding := range judgement.Findings {
		if finding.Rule == limits.Fallback.ID && s.environment()["TORCH_NPU_FALLBACK_CPU_DISABLE"] == "1" {
			judgement.Findings[i] = limits.Forbidden(finding)
		}
	}
	return judgement
}

// Group is the state of the workarounds' patch group. Python holds it, since it outlives a fork.
type Group struct {
	On bool
	// Unasked says that it came with the CUDA mapping.
	Unasked bool
}

// WorksAround is false also where the group came unasked, and the script then chose strict mode.
func (s *Session) WorksAround(group Group) bool {
	if npus := s.Started(); npus != nil && group.Unasked {
		if wanted := npus.Settings().Workarounds; wanted != nil && !*wanted {
			return false
		}
	}
	return group.On
}

// TargetNamed is for a chip that either runtime names.
func (s *Session) TargetNamed(name string) (target chips.Target, known bool) {
	chip, known := chips.Find(name)
	return s.target(chip), known
}

func (s *Session) target(chip chips.Chip) chips.Target {
	return chips.Target{
		Chip:            chip,
		JIT:             s.Options.CompilesOps(chip.CompilesByDefault()),
		InternalFormats: s.Options.IsOn("ALLOW_INTERNAL_FORMAT", chip.CompilesByDefault()),
		Compatible:      s.Options.IsOn(compatibleImpl, s.isCompatibleByDefault()),
	}
}

// Findings lists what has been noted, oldest first.
func (s *Session) Findings() []findings.Entry { return s.log.Entries() }

// Origin says where in a Python program a call was made.
type Origin struct {
	findings.Site        // the user's line
	Caller        string // the module that made the call itself, which may be a library's
	Function      string // the function in that module
	Workarounds   Group
}

// Note counts the findings of one call, and says what to tell the user.
func (s *Session) Note(origin Origin, found []findings.Finding) findings.Verdict {
	found = slices.DeleteFunc(slices.Clone(found), func(f findings.Finding) bool {
		return f.IsExcusedIn(origin.Caller) || !limits.CountsFrom(f.Rule, origin.Function)
	})
	workarounds.Offer(found, s.WorksAround(origin.Workarounds))
	npus := s.Started() // nil on the vendor's runtime
	verdict := s.log.Note(origin.Site, found, npus != nil && npus.Strict())
	// The verdict may well end the process. A higher count can wait for the next tick.
	if recorder := s.recorder.Load(); recorder != nil && verdict.IsNews {
		recorder.Flush()
	}
	return verdict
}
