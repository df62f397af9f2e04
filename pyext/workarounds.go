package main

import (
	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/session"
	"torchnpugo/npucore/workarounds"
)

// asker is who asks for a workaround, on either runtime.
type asker struct {
	Chip        string
	Workarounds session.Group
}

// answered gives nothing where the workarounds are off, or the chip has no rules.
func answered[R any](a asker, answer func(chips.Target) []R) ([]R, error) {
	if target, known := process.TargetNamed(a.Chip); known && process.WorksAround(a.Workarounds) {
		return answer(target), nil
	}
	return nil, nil
}

// None of these starts the built-in devices.
func init() {
	expose("works_around", func(a asker) (bool, error) { return process.WorksAround(a.Workarounds), nil })
	expose("workaround_watches", func(a asker) ([]workarounds.Watch, error) { return answered(a, workarounds.Watches) })
	expose("choose_workarounds", func(a struct {
		asker
		Op        string
		Arguments []limits.Argument
	}) ([]workarounds.Plan, error) {
		return answered(a.asker, func(target chips.Target) []workarounds.Plan {
			return workarounds.Choose(target, limits.Call{Op: limits.ParseOp(a.Op), Arguments: a.Arguments})
		})
	})
	expose("choose_attention_workarounds", func(a struct {
		asker
		Call limits.SDPA
	}) ([]workarounds.Plan, error) {
		return answered(a.asker, func(target chips.Target) []workarounds.Plan {
			return workarounds.ChooseForAttention(target.Chip, a.Call)
		})
	})
	expose("note_workaround", func(a struct {
		session.Origin
		Findings []findings.Finding
	}) (findings.Verdict, error) {
		return process.Note(a.Origin, a.Findings), nil
	})
}
