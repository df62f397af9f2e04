package report

import (
	"fmt"
	"slices"
	"strings"
)

// What a terminal shows: how many more lines of a group, and how many groups that were only read.
const shownRepeats, shownSuspects = 4, 5

// Text renders the report for a terminal, with the verdict first.
func (r Report) Text() string {
	var text strings.Builder
	if r.Plan != nil && r.Plan.Search != nil {
		text.WriteString(printable(r.Plan.Sentence()) + "\n")
	}
	text.WriteString(printable(r.Headline) + "\n")
	if r.Processes+len(r.Findings)+len(r.Incomplete) == 0 && r.Verdict == NotChecked {
		return text.String()
	}
	text.WriteString(printable(r.Scope()) + "\n")
	if len(r.Incomplete) > 0 {
		text.WriteString("\nThis summary may be incomplete\n")
	}
	for _, gap := range r.Incomplete {
		fmt.Fprintf(&text, "  %s\n", printable(gap))
	}
	if r.Plan != nil && r.Plan.Fits != nil {
		r.writePlan(&text)
	}
	r.writeFindings(&text)
	if r.Plan == nil || r.Plan.Fits == nil {
		r.writeFigures(&text)
	}
	return text.String()
}

// Scope says what the verdict rests on.
func (r Report) Scope() string {
	scope := count(len(r.Findings), "finding", "findings") + " from " + count(r.Processes, "process", "processes")
	if len(r.Chips) > 0 {
		scope += " on " + strings.Join(r.Chips, ", ")
	}
	if r.Strict {
		scope += " in strict mode"
	}
	if r.Evidence.CheckedFiles > 0 {
		scope += ", and from " + count(r.Evidence.CheckedFiles, "file", "files")
	}
	if r.Plan != nil {
		return fmt.Sprintf("%s, for %s of %s.", scope, count(r.Plan.Steps, "step", "steps"), count(r.Plan.Ranks, "rank", "ranks"))
	}
	if r.Processes == 0 {
		return scope + "."
	}
	return scope + ". " + r.Evidence.sentence()
}

// Advice is a heading for the findings of a severity.
func (s Severity) Advice() string {
	return map[Severity]string{Error: "Must change", Warning: "Worth a look", Note: "Needs no edit"}[s]
}

func (r Report) writeFindings(text *strings.Builder) {
	var heading Severity
	var handled, unloaded int
	groups := r.Groups()
	suspects := slices.DeleteFunc(slices.Clone(groups), func(g Group) bool { return !isSuspect(g[0]) })
	for _, group := range groups {
		f := group[0]
		if f.IsUnloaded && f.Severity == Note {
			unloaded += len(group)
			continue
		}
		if f.Severity != heading {
			heading = f.Severity
			fmt.Fprintf(text, "\n== %s ==\n", heading.Advice())
		}
		switch {
		case isSuspect(f):
			writeSuspects(text, suspects)
			suspects = nil
		case f.Kind == InSource && f.Severity == Note:
			handled += len(group)
		default:
			writeGroup(text, group)
		}
	}
	if handled > 0 {
		fmt.Fprintf(text, "\nStand-ins and workarounds cover %s in the source.\n", count(handled, "finding", "findings"))
	}
	if unloaded > 0 {
		fmt.Fprintf(text, "\n== Not reached by this job ==\n\n%s in files that it was not seen to load. `torch-npu-go check` lists them.\n", count(unloaded, "finding is", "findings are"))
	}
}

// A large repository has hundreds, which must not push the verdict off the screen.
func writeSuspects(text *strings.Builder, groups []Group) {
	if len(groups) > 0 {
		text.WriteString("\nRead in the source, and not seen to fail:\n")
	}
	for i, group := range groups {
		if i == shownSuspects {
			fmt.Fprintf(text, "  and %s, which --report lists\n", count(len(slices.Concat(groups[i:]...)), "more finding", "more findings"))
			return
		}
		f, where := group[0], place(group[0].Site)
		if len(group) > 1 {
			where += " and " + grouped(len(group)-1) + " more"
		}
		if f.IsUnloaded {
			where += ", not loaded so far"
		}
		fmt.Fprintf(text, "  %s: %s\n    Remedy: %s\n", printable(where), printable(f.Message), printable(f.Remedy))
	}
}

func writeGroup(text *strings.Builder, group Group) {
	f := group[0]
	whose := ""
	if f.Library != "" {
		whose = ", in " + f.Library
	}
	fmt.Fprintf(text, "\n%s:%d: %s%s%s\n  %s\n", printable(f.File), f.Line, f.Kind, printable(whose), ranksText(f.Ranks), printable(f.Headline()))
	if last := len(f.Traceback) - 1; last >= 0 && f.Traceback[last].Site != f.Site {
		fmt.Fprintf(text, "  Raised at %s\n", printable(place(f.Traceback[last].Site)))
	}
	fmt.Fprintf(text, "  Remedy: %s\n", printable(f.Remedy))
	if !f.isOfACall() {
		writeFirst(text, group[1:], shownRepeats, func(f Finding) string { return "Also at " + place(f.Site) + ranksText(f.Ranks) })
		return
	}
	fmt.Fprintf(text, "  Rule: %s, broken by %s of %s\n", printable(f.Rule), count(f.Count, "call", "calls"), printable(f.Op))
	writeFirst(text, group[1:], shownRepeats, func(f Finding) string {
		return fmt.Sprintf("Also at %s:%d: %s%s, by %s of %s", f.File, f.Line, f.Kind, ranksText(f.Ranks), count(f.Count, "call", "calls"), f.Op)
	})
}

func (r Report) writeFigures(text *strings.Builder) {
	if len(r.Memory) > 0 {
		text.WriteString("\nPeak memory\n")
	}
	for _, m := range r.Memory {
		fmt.Fprintf(text, "  %-6s %10s allocated, %10s reserved, of %s (%.1f%%)", m.Holder(), size(m.PeakAllocated),
			size(m.PeakReserved), size(m.Capacity), 100*float64(m.PeakReserved)/float64(m.Capacity))
		if m.PeakReserved > m.Capacity {
			text.WriteString(": the processes that share this card may not fit")
		}
		text.WriteString("\n")
	}
	if len(r.Collectives) > 0 {
		text.WriteString("\nCollective traffic, summed over ranks\n")
	}
	for _, t := range r.Collectives {
		fmt.Fprintf(text, "  %-22s %12s, %10s\n", t.Collective, count(t.Calls, "call", "calls"), size(t.Bytes))
	}
}

// writeFirst writes a row for each item, or for the first of many.
func writeFirst[T any](text *strings.Builder, items []T, most int, row func(T) string) {
	for i, item := range items {
		if i == most && len(items) > most+1 {
			fmt.Fprintf(text, "  and %s more, which --report lists\n", grouped(len(items)-most))
			return
		}
		fmt.Fprintf(text, "  %s\n", printable(row(item)))
	}
}
