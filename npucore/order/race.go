package order

import (
	"fmt"

	"torchnpugo/npucore/findings"
)

// Side is one of the two ops in a race.
type Side struct {
	Op     string
	Stream Stream
	Writes bool
}

// Race is two ops that touch the same memory, in an order that a card is free to change.
type Race struct {
	Kind           findings.Kind
	Earlier, Later Side
}

func newRace(earlier, later use, freedBetween bool) *Race {
	race := &Race{findings.StreamRace, earlier.side(), later.side()}
	if freedBetween {
		race.Kind = findings.MemoryReuse
	} else if earlier.lane.isCollective() {
		race.Kind = findings.UnwaitedCollective
	}
	return race
}

func (u use) side() Side { return Side{u.op, u.lane.Stream, u.Writes} }

// Finding puts the race down to its later op. Each kind of race is one rule.
func (r *Race) Finding() findings.Finding {
	return findings.New(r.Kind, r.Later.Op, string(r.Kind), r.String())
}

// String names both ops and both streams.
func (r *Race) String() string {
	does, doing, what := "reads", "reading", "a tensor"
	if r.Later.Writes {
		does = "writes"
	}
	if r.Earlier.Writes {
		doing = "writing"
	}
	if r.Kind == findings.MemoryReuse {
		what = "the reused memory of a freed tensor"
	}
	return fmt.Sprintf("%s on %s %s %s that %s on %s may still be %s.",
		r.Later.Op, r.Later.Stream, does, what, r.Earlier.Op, r.Earlier.Stream, doing)
}
