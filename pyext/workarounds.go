package main

import (
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/session"
	"torchnpugo/npucore/workarounds"
)

// None of these starts the built-in devices, since they serve the vendor's runtime too.
func init() {
	expose("workaround_watches", func(a struct{ Chip string }) ([]workarounds.Watch, error) {
		if target, known := process.TargetNamed(a.Chip); known && process.WorksAround() {
			return workarounds.Watches(target), nil
		}
		return []workarounds.Watch{}, nil
	})
	expose("choose_workarounds", func(a struct {
		Chip, Op  string
		Arguments []limits.Argument
	}) ([]workarounds.Plan, error) {
		if target, known := process.TargetNamed(a.Chip); known && process.WorksAround() {
			return workarounds.Choose(target, limits.Call{Op: limits.ParseOp(a.Op), Arguments: a.Arguments}), nil
		}
		return nil, nil
	})
	expose("note_workaround", func(a struct {
		session.Origin
		Findings []findings.Finding
	}) (findings.Verdict, error) {
		return process.Note(a.Origin, a.Findings), nil
	})
	expose("set_workarounds", func(a struct{ On bool }) (nothing, error) {
		process.Workarounds.On.Store(a.On)
		return nothing{}, nil
	})
	expose("default_workarounds", func(a struct{ Unasked bool }) (nothing, error) {
		process.Workarounds.Unasked.Store(a.Unasked)
		return nothing{}, nil
	})
}
