package report

import (
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"torchnpugo/npucore/findings"
)

// Verdict is a report in a word. The values appear in reports, so they are fixed.
type Verdict string

// The verdicts of a job. The first that applies is given.
const (
	DidNotFinish        Verdict = "did_not_finish"
	DoesNotFit          Verdict = "does_not_fit"
	NeedsEdits          Verdict = "needs_edits"
	NotChecked          Verdict = "not_checked"
	RunsWithWorkarounds Verdict = "runs_with_workarounds"
	Runs                Verdict = "runs"
)

// The verdicts that only `check` and `verify` give.
const (
	NothingFound Verdict = "nothing_found"
	Agrees       Verdict = "agrees"
	Disagrees    Verdict = "disagrees"
)

func isError(f Finding) bool { return f.Severity == Error }

func (r *Report) conclude(job Job, crashes []Crash) {
	r.ExitStatus = job.ExitStatus
	r.Verdict, r.Headline = r.judge(job, crashes)
	tightest := r.Tightest()
	if r.Plan == nil || tightest == nil {
		return
	}
	fits := !slices.ContainsFunc(r.Memory, func(m Memory) bool { return m.Overdrawn })
	spare := tightest.Capacity - tightest.Need()
	needs := fmt.Sprintf("%s needs %s of %s.", tightest.Holder(), size(tightest.Need()), size(tightest.Capacity))
	answer := fmt.Sprintf("Fits, with %s to spare: %s", size(spare), needs)
	if !fits {
		answer = fmt.Sprintf("Does not fit, by %s: %s", size(-spare), needs)
	}
	if fits && (r.Verdict == DidNotFinish || len(r.Incomplete) > 0) {
		r.Headline += " Whether it fits is not known."
		return
	}
	switch r.Verdict {
	case DidNotFinish:
		r.Headline += fmt.Sprintf(" By then it was %s too large for a card.", size(-spare))
	case NeedsEdits:
		r.Headline = answer + " " + r.Headline
	default:
		r.Headline = answer + r.warningsSentence()
	}
	if r.Plan.Fits = &fits; !fits && r.Verdict != DidNotFinish {
		r.Verdict = DoesNotFit
	}
}

func (r *Report) judge(job Job, crashes []Crash) (Verdict, string) {
	errors := r.lines(isError)
	workarounds := r.lines(func(f Finding) bool { return f.Effect == findings.WorkedAround })
	warnings := r.warningsSentence()
	switch {
	case len(crashes) > 0:
		return DidNotFinish, fmt.Sprintf("Did not finish: %s at %s.", crashes[0].Type, place(crashes[0].site()))
	case job.ExitStatus != 0 && job.IsTests:
		return DidNotFinish, "Did not pass: see pytest's own summary."
	case job.ExitStatus != 0:
		return DidNotFinish, "Did not finish: " + ending(job.ExitStatus)
	case job.IsInterrupted:
		return DidNotFinish, "Did not finish: a signal asked the job to end."
	case len(job.failed) > 0 && !job.IsTests:
		return DidNotFinish, "Did not finish: " + job.failed[0] + ", although the command exited with 0."
	case job.killed > 0 && !job.IsTests:
		return DidNotFinish, "Did not finish: " + count(job.killed, "process was killed, or is", "processes were killed, or are") + " still running."
	case errors > 0:
		return NeedsEdits, fmt.Sprintf("Needs edits: on a card, %s would fail or corrupt results.", count(errors, "line", "lines"))
	case r.Processes == 0 && len(r.Incomplete) == 0:
		return NotChecked, "No process used the built-in NPU, so nothing was checked."
	case r.Evidence.Kernels == 0 && len(r.Collectives) == 0 && len(r.Findings) == 0 && (r.Plan == nil || len(r.Memory) == 0):
		return NotChecked, "No kernel is known to have run on the NPU, so nothing was checked."
	case len(r.Incomplete) > job.killed:
		return NotChecked, "Not all checked: some of the job's records are missing."
	case workarounds > 0:
		return RunsWithWorkarounds, fmt.Sprintf("Runs with workarounds: they cover %s that a card would refuse.%s", count(workarounds, "line", "lines"), warnings)
	}
	return Runs, "Runs: it did nothing that is known to fail on a card." + warnings
}

func (r *Report) warningsSentence() string {
	if lines := r.lines(func(f Finding) bool { return f.Severity == Warning }); lines > 0 {
		return " " + count(lines, "line deserves", "lines deserve") + " a look."
	}
	return ""
}

func ending(status int) string {
	if signal := unix.SignalName(syscall.Signal(status - 128)); status > 128 && signal != "" {
		return fmt.Sprintf("the command's exit status is %d, as after %s.", status, signal)
	}
	return fmt.Sprintf("the command's exit status is %d.", status)
}
