package findings

import (
	"slices"
	"sync"
)

// Log holds the findings of one process. The zero value is ready for use.
type Log struct {
	mu          sync.Mutex
	entries     []Entry
	noted       map[siteKind]bool
	warnedLines map[Site]bool
	warnedTexts map[string]bool
}

type siteKind struct {
	Site
	Kind
}

// Verdict is what the user must be told. At most one field is set.
type Verdict struct {
	Warning string `json:"warning"`
	Error   string `json:"error"`
}

// Note keeps the first finding of each kind on each line.
//
// By default a line draws one warning, whatever it goes on to do. Strict mode
// follows the card: a failure or a race is an error every time, and the rest
// warn once in the life of the process.
func (l *Log) Note(entry Entry, strict bool) Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isFirst(&l.noted, siteKind{entry.Site, entry.Kind}) {
		l.entries = append(l.entries, entry)
	}
	switch {
	case strict && (entry.Effect == Fails || entry.Effect == Corrupts):
		return Verdict{Error: entry.Message + "\n" + entry.Remedy + " (Raised because TORCH_NPU_GO_STRICT is on.)"}
	case strict && isFirst(&l.warnedTexts, entry.Message):
		return Verdict{Warning: entry.Message + "\n" + entry.Remedy}
	case !strict && isFirst(&l.warnedLines, entry.Site):
		return Verdict{Warning: entry.String()}
	}
	return Verdict{}
}

// Entries lists what was kept, oldest first.
func (l *Log) Entries() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

func isFirst[K comparable](seen *map[K]bool, key K) bool {
	if (*seen)[key] {
		return false
	}
	if *seen == nil {
		*seen = map[K]bool{}
	}
	(*seen)[key] = true
	return true
}
