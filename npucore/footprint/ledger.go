// Package footprint says how large a card a job needs, and what its peak is made of. It labels the
// lives of an allocator's trace as the job runs, and draws every conclusion at the end, when it is
// known what became of each.
package footprint

import (
	"slices"

	"torchnpugo/npucore/alloc"
	"torchnpugo/npucore/findings"
)

// Phase is what autograd was doing at an allocation. The values are those of npu_phase.
type Phase uint8

// The phases.
const (
	Forward Phase = iota // or anything else outside a backward pass
	Backward
	Recompute // a forward pass within a backward one
)

// Origin is the code that asked for memory.
type Origin struct {
	findings.Site
	Role Role // if the code alone tells it
}

type label struct {
	origin *Origin
	phase  Phase
	role   Role
}

// Ledger follows one allocator, and shares its lock.
type Ledger struct {
	allocator *alloc.Allocator
	trace     *alloc.Trace
	runtime   int64
	labels    []label // by life
	steps     []int   // the times at which each ended
	backward  []int   // the times of the allocations in backward passes
}

// Open must come before the allocator's first request. It charges the card for the runtime's bytes.
func Open(allocator *alloc.Allocator, runtime int64) *Ledger {
	ledger := &Ledger{allocator: allocator, trace: allocator.StartTrace(), runtime: runtime}
	allocator.Charge(runtime)
	return ledger
}

// Attribute is for a block that was just allocated.
func (l *Ledger) Attribute(block *alloc.Block, origin *Origin, phase Phase) {
	if block.Life() < 0 {
		return
	}
	label := l.labelOf(block.Life())
	label.origin, label.phase = origin, phase
	if phase == Backward {
		l.backward = append(l.backward, l.trace.Now())
	}
}

// Assign gives a block a role for its whole life, unless it has one that takes precedence.
func (l *Ledger) Assign(block *alloc.Block, role Role) {
	if block.Life() < 0 {
		return
	}
	if label := l.labelOf(block.Life()); label.role == "" || slices.Index(Roles, role) < slices.Index(Roles, label.role) {
		label.role = role
	}
}

// EndStep marks the end of an optimizer step.
func (l *Ledger) EndStep() { l.steps = append(l.steps, l.trace.Now()) }

func (l *Ledger) labelOf(life int) *label {
	l.labels = append(l.labels, make([]label, max(0, life+1-len(l.labels)))...)
	return &l.labels[life]
}

func (l *Ledger) roleOf(index int) Role {
	label, life := l.labelOf(index), l.trace.Lives[index]
	switch {
	case label.origin != nil && label.origin.Role != "":
		return label.origin.Role
	case label.role != "":
		return label.role
	case l.during(life, l.steps) >= 2, len(l.backward) == 0 && life.Died == 0:
		return Lasting
	case len(l.backward) == 0, label.phase == Recompute, label.phase == Forward && l.during(life, l.backward) > 0:
		return Activations
	}
	return Temporaries
}

// during counts the times, which are in order, that fall within a life.
func (l *Ledger) during(life alloc.Life, times []int) int {
	first, _ := slices.BinarySearch(times, life.Born+1)
	if life.Died == 0 {
		return len(times) - first
	}
	end, _ := slices.BinarySearch(times, life.Died+1)
	return end - first
}
