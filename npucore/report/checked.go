package report

import (
	"fmt"
	"path/filepath"
	"slices"

	"torchnpugo/npucore/findings"
)

// Checked is what `check` found in some source.
type Checked struct {
	Files    int
	Unread   []string // a sentence for each file that could not be read
	Findings []CheckedLine
}

// CheckedLine is one finding of `check`.
type CheckedLine struct {
	findings.Site
	Rule, Message, Remedy string
	Source                string // of the rule, if it has one
	Handled               bool   // there is nothing to mend
	Unloaded              bool   // no process of the job imported the file
}

// Only a job that ran to its end shows that it has no need of a file.
func (c CheckedLine) finding(severity Severity, isFinished bool) Finding {
	effect := Suspect
	if c.Handled {
		effect = findings.WorkedAround
	}
	f := NewFinding(findings.Entry{Site: c.Site, Count: 1, Finding: findings.Finding{
		Kind: InSource, Effect: effect, Rule: "source/" + c.Rule, Message: c.Message, Remedy: c.Remedy,
	}})
	f.Severity, f.Source, f.IsUnloaded = severity, c.Source, c.Unloaded
	if c.Handled || c.Unloaded && isFinished {
		f.Severity = Note
	}
	return f
}

// Report is the summary of `check` alone, for which any line may run.
func (c Checked) Report() Report {
	r := Merge(nil)
	r.add(c, Error)
	r.Verdict, r.Headline = NothingFound, "Nothing found: the source shows no need of an edit. Only a run can tell more."
	if lines := r.lines(isError); lines > 0 {
		r.Verdict, r.Headline = NeedsEdits, fmt.Sprintf("Needs edits: %s may not work on Ascend as written.", count(lines, "line", "lines"))
	} else if len(c.Unread) > 0 {
		r.Verdict, r.Headline = NotChecked, "Not all checked: "+count(len(c.Unread), "file", "files")+" could not be read."
	}
	return r
}

// AddChecked leaves the verdict to what ran.
func (r *Report) AddChecked(c Checked) {
	// The run knows more of a line that failed, or that was worked around.
	hasFailed := map[findings.Site]bool{}
	for _, f := range r.Findings {
		hasFailed[absolute(f.Site)] = hasFailed[absolute(f.Site)] || isError(f)
	}
	c.Findings = slices.DeleteFunc(slices.Clone(c.Findings), func(line CheckedLine) bool {
		failed, isMet := hasFailed[absolute(line.Site)]
		return failed || isMet && line.Handled
	})
	r.add(c, Warning)
	if lines := r.lines(isSuspect); lines > 0 && r.Verdict == DidNotFinish {
		r.Headline += " In the source, " + count(lines, "more line", "more lines") + " may need an edit."
	} else if lines > 0 {
		r.Headline += " The checked source has " + count(lines, "line", "lines") + " to look at, of which none stopped this job."
	}
}

func isSuspect(f Finding) bool { return f.Kind == InSource && f.Severity == Warning }

func absolute(site findings.Site) findings.Site {
	if file, err := filepath.Abs(site.File); err == nil {
		site.File = file
	}
	return site
}

func (r *Report) add(c Checked, severity Severity) {
	r.Evidence.CheckedFiles = c.Files
	r.Incomplete = append(r.Incomplete, c.Unread...)
	for _, line := range c.Findings {
		r.Findings = append(r.Findings, line.finding(severity, r.Verdict != DidNotFinish))
	}
}
