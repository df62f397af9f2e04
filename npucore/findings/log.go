package findings

import (
	"slices"
	"sync"
)

// Log holds the findings of one process. The zero value is ready for use.
type Log struct {
	mu          sync.Mutex
	entries     []Entry
	positions   map[Key]int // in entries
	warnedLines map[Site][]Effect
	warnedTexts map[string]bool
}

// Verdict is what the user must be told.
type Verdict struct {
	Warnings []string `json:"warnings"`
	Error    string   `json:"error"`
	IsNews   bool     `json:"-"` // the log has gained an entry
}

// Note counts the findings of one call.
//
// By default a line draws one warning, and another only for a new effect that is
// at least as grave. Strict mode follows the card: a failure or a race is an
// error every time, and the rest warn once in the life of the process.
// A card knows no workarounds, so they warn as by default.
func (l *Log) Note(site Site, found []Finding, strict bool) (verdict Verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.positions == nil {
		l.positions, l.warnedLines, l.warnedTexts = map[Key]int{}, map[Site][]Effect{}, map[string]bool{}
	}
	var raised Effect
	for _, finding := range found {
		verdict.IsNews = l.count(Entry{Site: site, Finding: finding}) || verdict.IsNews
		text := finding.Message + "\n" + finding.Remedy
		switch {
		case !strict || finding.Effect == WorkedAround:
			if !slices.ContainsFunc(l.warnedLines[site], finding.Effect.isCoveredBy) {
				l.warnedLines[site] = append(l.warnedLines[site], finding.Effect)
				verdict.Warnings = append(verdict.Warnings, finding.String())
			}
		case effects[finding.Effect].gravity == fatal:
			// A sure failure says more than a possible corruption.
			if raised == "" || raised != Fails && finding.Effect == Fails {
				raised = finding.Effect
				verdict.Error = finding.StrictError()
			}
		case !l.warnedTexts[text]:
			l.warnedTexts[text] = true
			verdict.Warnings = append(verdict.Warnings, text)
		}
	}
	return verdict
}

func (e Effect) isCoveredBy(told Effect) bool {
	return told == e || e != WorkedAround && effects[told].gravity > effects[e].gravity
}

func (l *Log) count(entry Entry) (isFirst bool) {
	position, known := l.positions[entry.Key()]
	if !known {
		position = len(l.entries)
		l.positions[entry.Key()] = position
		l.entries = append(l.entries, entry)
	}
	l.entries[position].Count++
	return !known
}

// Entries lists what was kept, oldest first.
func (l *Log) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}
