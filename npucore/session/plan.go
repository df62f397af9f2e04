package session

import (
	"slices"
	"sync"
	"sync/atomic"

	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/footprint"
	"torchnpugo/npucore/report"
)

// planning is what a process learns under `torch-npu-go plan`, beside its cards' memory.
type planning struct {
	mu         sync.Mutex
	planned    report.Planned
	positions  map[report.AssumptionKey]int // in planned.Assumptions
	traffic    stepTraffic
	hasGroups  atomic.Bool
	footprints map[int]*footprint.Footprint // by device
}

// Assume notes that the plan invented a value, or left something undone, at a line of the user's.
// The subject is the op or function. The text is a sentence, and only a line's first is kept.
func (s *Session) Assume(site findings.Site, subject, text string) {
	p, key := &s.planning, report.AssumptionKey{Site: site, Subject: subject}
	p.mu.Lock()
	defer p.mu.Unlock()
	position, known := p.positions[key]
	if !known {
		if p.positions == nil {
			p.positions = map[report.AssumptionKey]int{}
		}
		position = len(p.planned.Assumptions)
		p.positions[key] = position
		p.planned.Assumptions = append(p.planned.Assumptions, report.Assumption{Site: site, Subject: subject, Text: text})
	}
	p.planned.Assumptions[position].Count++
}

// EndStep marks the end of one whole optimizer step, and returns how many there have been.
func (s *Session) EndStep() int {
	if npus := s.Started(); npus != nil {
		npus.EachLedger(func(_ int, ledger *footprint.Ledger) { ledger.EndStep() })
	}
	p := &s.planning
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic.endStep()
	p.planned.Steps++
	return p.planned.Steps
}

// drawFootprints is too dear for each tick of the recorder.
func (s *Session) drawFootprints() {
	footprints := map[int]*footprint.Footprint{}
	s.Started().EachLedger(func(device int, ledger *footprint.Ledger) { footprints[device] = ledger.Footprint() })
	s.planning.mu.Lock()
	defer s.planning.mu.Unlock()
	s.planning.footprints = footprints
}

func (p *planning) soFar() (*report.Planned, map[int]*footprint.Footprint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	planned := p.planned
	planned.Assumptions = slices.Clone(planned.Assumptions)
	planned.Groups = p.traffic.ofLastStep(planned.Steps)
	return &planned, p.footprints
}
