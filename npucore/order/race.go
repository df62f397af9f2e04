package order

import (
	"fmt"

	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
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
	Rule           string
	Earlier, Later Side
}

func newRace(earlier, later use, freedBetween bool) *Race {
	race := &Race{findings.StreamRace, limits.StreamRace, earlier.side(), later.side()}
	if freedBetween {
		race.Kind, race.Rule = findings.MemoryReuse, limits.MemoryReuse
	} else if earlier.lane.isCollective() {
		race.Kind, race.Rule = findings.UnwaitedCollective, limits.UnwaitedCollective
	}
	return race
}

func newRaceWithHost(copying use, later Side) *Race {
	race := &Race{findings.UnfinishedCopy, limits.CopyToCard, copying.side(), later}
	if copying.Writes {
		race.Rule = limits.CopyToHost
	}
	return race
}

func (u use) side() Side { return Side{u.op, u.lane.Stream, u.Writes} }

// Finding puts the race down to its later op.
func (r *Race) Finding() findings.Finding {
	return findings.New(r.Kind, r.Later.Op, r.Rule, r.String())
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
	earlier := r.Earlier.Op
	if r.Kind == findings.UnfinishedCopy {
		what, earlier = "a pinned tensor", "a non-blocking copy"
	}
	return fmt.Sprintf("%s on %s %s %s that %s on %s may still be %s.",
		r.Later.Op, r.Later.Stream, does, what, earlier, r.Earlier.Stream, doing)
}
