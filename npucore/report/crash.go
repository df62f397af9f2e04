package report

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"torchnpugo/npucore/findings"
)

// crashPrefix starts the name of each file that _torch_npu_go/endings.py leaves of a Crash.
const crashPrefix = "crash-"

const longestMessage = 400

// Crash is an exception that ended a process.
type Crash struct {
	Exception
	Causes    []Exception // the nearest first
	Rank      *int
	Time      float64
	UsedTorch bool
	InThread  bool // it ended only that thread
}

// Exception is one of Python's.
type Exception struct {
	Type, Message string
	Module        string // which an ImportError names
	Frames        []Frame
}

// Frame is a line of a traceback.
type Frame struct {
	findings.Site
	Function string `json:"function"`
	// IsRuntime marks Python's own library, torch and this package.
	IsRuntime bool `json:"runtime"`
}

// Neither a library's launcher nor the text of `python -c` is a file of the user's.
func (f Frame) isUsers() bool {
	return !f.IsRuntime && libraryOf(f.File) == "" && !strings.Contains(f.File, "/bin/") && !strings.HasPrefix(f.File, "<")
}

// isProbe is for what a library or a script tries in another process, which may fail by design.
func (c Crash) isProbe() bool { return !c.UsedTorch && !slices.ContainsFunc(c.Frames, Frame.isUsers) }

// site is the innermost line of the user's, or else of a library's.
func (c Crash) site() findings.Site {
	for _, suits := range []func(Frame) bool{
		Frame.isUsers,
		func(f Frame) bool { return !f.IsRuntime },
		func(Frame) bool { return true },
	} {
		for _, frame := range slices.Backward(c.Frames) {
			if suits(frame) {
				return frame.Site
			}
		}
	}
	return findings.Site{File: "<unknown>"}
}

// echoes are what a launcher or a peer raises when another process has failed.
var echoes = []string{
	"ChildFailedError", "ProcessRaisedException", "ProcessExitedException", "CalledProcessError",
	"DistBackendError", "DistNetworkError", "DistStoreError", "SignalException", "KeyboardInterrupt",
}

func (c Crash) isEcho() bool {
	// Gloo's is a plain RuntimeError.
	hasLostPeer := strings.Contains(c.Message, "gloo/transport") && strings.Contains(c.Message, " by peer")
	return !c.InThread && (hasLostPeer || slices.Contains(echoes, c.Type))
}

// readCrashes gives the earliest first, and leaves out the echoes of an earlier one.
func readCrashes(folder string, files []os.DirEntry) (crashes []Crash) {
	for _, file := range files {
		if strings.HasPrefix(file.Name(), crashPrefix) {
			var crash Crash
			// One that is cut short still leaves an exit status.
			if text, _ := os.ReadFile(filepath.Join(folder, file.Name())); json.Unmarshal(text, &crash) == nil {
				crashes = append(crashes, crash)
			}
		}
	}
	slices.SortFunc(crashes, func(a, b Crash) int { return cmp.Compare(a.Time, b.Time) })
	hasCause := slices.ContainsFunc(crashes, func(c Crash) bool { return !c.InThread && !c.isProbe() && !c.isEcho() })
	return slices.DeleteFunc(crashes, func(c Crash) bool {
		isDropped := c.isEcho() && hasCause
		hasCause = hasCause || c.isEcho()
		return isDropped
	})
}

// addCrashes returns those that ended the job. A probe is blamed only for want of another cause.
func (r *Report) addCrashes(crashes []Crash, job Job) (fatal []Crash) {
	var added []Finding
	excusesProbes := job.ExitStatus == 0 && r.Processes > 0 ||
		slices.ContainsFunc(crashes, func(c Crash) bool { return !c.InThread && !c.isProbe() })
	for _, crash := range crashes {
		cause := explain(append([]Exception{crash.Exception}, crash.Causes...), job.GPUPackages)
		f := crash.finding(cause)
		switch {
		case crash.InThread:
			if cause == unexplained || !slices.ContainsFunc(crash.Frames, Frame.isUsers) {
				f.Severity = Warning
			}
		case crash.isProbe() && excusesProbes:
			f.Severity = Warning
		default:
			fatal = append(fatal, crash)
		}
		// Strict mode has made an error of a finding that is listed already.
		if slices.ContainsFunc(r.Findings, func(f Finding) bool { return strings.Contains(crash.Message, f.StrictError()) }) {
			continue
		}
		position := slices.IndexFunc(added, func(other Finding) bool { return other.Key() == f.Key() })
		if position < 0 {
			position, added = len(added), append(added, f)
		}
		same := &added[position]
		if same.Count++; crash.Rank != nil && !slices.Contains(same.Ranks, *crash.Rank) {
			same.Ranks = slices.Sorted(slices.Values(append(same.Ranks, *crash.Rank)))
		}
	}
	r.Findings = append(r.Findings, added...)
	return fatal
}

func (e Exception) firstLine() string {
	line, rest, _ := strings.Cut(strings.TrimSpace(e.Message), "\n")
	if strings.Trim(line, "=") == "" { // torchrun's begins with a ruler
		line, _, _ = strings.Cut(rest, "\n")
	}
	return strings.TrimSuffix(e.Type+": "+shortened(line, longestMessage), ": ")
}

func (c Crash) finding(cause cause) Finding {
	message := c.firstLine()
	if len(c.Causes) > 0 {
		message += " (after " + c.Causes[len(c.Causes)-1].firstLine() + ")"
	}
	if c.InThread {
		message = "A thread ended with " + message
	}
	f := NewFinding(findings.Entry{Site: c.site(), Finding: findings.Finding{
		Kind: Crashed, Effect: findings.Fails, Op: c.Type, Rule: "crash/" + cause.rule, Message: message, Remedy: cause.remedy,
	}})
	f.Traceback = c.Frames
	return f
}
