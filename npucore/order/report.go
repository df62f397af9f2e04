package order

import "fmt"

// Kind is a kind of ordering fault.
type Kind string

// The kinds.
const (
	MissingWait         Kind = "missing-wait"
	MissingRecordStream Kind = "missing-record-stream"
	UnwaitedCollective  Kind = "unwaited-collective"
)

// Side is one of the two ops in a race.
type Side struct {
	Op     string
	Stream Stream
	Writes bool
}

// Race is two ops that touch the same memory, in an order that a card is free to change.
type Race struct {
	Kind           Kind
	Earlier, Later Side
}

func newRace(earlier, later use, freedBetween bool) *Race {
	race := &Race{MissingWait, earlier.side(), later.side()}
	if freedBetween {
		race.Kind = MissingRecordStream
	} else if earlier.lane.isCollective() {
		race.Kind = UnwaitedCollective
	}
	return race
}

func (u use) side() Side { return Side{u.op, u.lane.Stream, u.Writes} }

// Problem names both ops and both streams.
func (r *Race) Problem() string {
	does, doing, what := "reads", "reading", "a tensor that"
	if r.Later.Writes {
		does = "writes"
	}
	if r.Earlier.Writes {
		doing = "writing"
	}
	if r.Kind == MissingRecordStream {
		what = "the reused memory of a freed tensor that"
	}
	return fmt.Sprintf("Stream race: %s on %s %s %s %s on %s may still be %s. On a card this corrupts results now and then.",
		r.Later.Op, r.Later.Stream, does, what, r.Earlier.Op, r.Earlier.Stream, doing)
}

// Remedy says what to add to the program.
func (r *Race) Remedy() string {
	switch r.Kind {
	case MissingRecordStream:
		return "Call tensor.record_stream(stream) for the stream that used the freed tensor, or wait for that stream before freeing it."
	case UnwaitedCollective:
		return "Call wait() on the collective's work, on this stream, before touching its tensors."
	}
	return "Make the later stream wait for the earlier one first, with wait_stream or wait_event."
}
