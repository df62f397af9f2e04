package order

import (
	"slices"
	"sync/atomic"
)

// Signals lets the caller skip reporting its ops, without a call or a lock. It
// is laid out as npu_signals in pyext/abi/device.h.
type Signals struct {
	// Watching is 1 when a race is possible: a second stream has been in use,
	// or a collective has not been waited for.
	Watching atomic.Uint32
	// Waits changes whenever unwatched work may have come to be waited for.
	Waits atomic.Uint32
	// Copies is the number of pinned buffers that an unfinished copy uses.
	Copies atomic.Uint32
	// Graphs is for package graph to set, while it must hear of every op.
	Graphs atomic.Uint32
}

// Bounds on what is remembered. Forgetting can hide a race, and never invents one.
const (
	maxUsesPerBuffer = 16
	maxOrphans       = 64
)

// A use is an access that has been queued and may not have finished.
type use struct {
	Access
	op     string
	lane   *lane
	step   uint64
	target *target // of a download
}

type buffer struct {
	uses     []use
	recorded []*lane // the streams given to record_stream
}

// An orphan is a use of memory that has since been freed, and that the stream
// which owns the memory may be handed again.
type orphan struct {
	use
	owner *lane
}

// Signals returns the model's signals, which stay at one address.
func (m *Model) Signals() *Signals { return m.signals }

// WatchStreams notes that a second stream is in use. Every op must be reported from now on.
func (m *Model) WatchStreams() {
	m.severalStreams = true
	m.signals.Watching.Store(1)
}

// relax stops the watching once nothing can race. The waits that follow will go
// unreported, so everything so far has to count as finished.
func (m *Model) relax() {
	if m.severalStreams || m.signals.Watching.Load() == 0 {
		return
	}
	for _, l := range m.lanes {
		if !m.follows(m.lane(Stream{Device: l.Device}), l, l.after[l.index]) {
			return
		}
	}
	for _, l := range m.lanes {
		m.host.join(l.after)
	}
	m.signals.Watching.Store(0)
}

// follows reports whether later's next step is certain to start after a step of earlier.
func (m *Model) follows(later, earlier *lane, step uint64) bool {
	return step <= later.after.at(earlier.index) || step <= m.host.at(earlier.index)
}

// Use queues an op on a stream, and returns the first race that it is in, or nil.
// Every access must lie in a buffer whose end will be reported to Free.
func (m *Model) Use(op string, stream Stream, accesses []Access) *Race {
	l := m.lane(stream)
	if len(m.orphans) > 0 {
		m.orphans = slices.DeleteFunc(m.orphans, func(o orphan) bool { return m.follows(o.owner, o.lane, o.step) || o.isExcused() })
	}
	var race *Race
	for _, access := range accesses {
		if race = m.find(use{Access: access, op: op, lane: l}); race != nil {
			break
		}
	}
	if race != nil && m.RefuseRaces {
		return race
	}
	l.after[l.index]++
	for _, access := range accesses {
		m.remember(use{access, op, l, l.after[l.index], m.targetAt(access.Feeds)})
	}
	return race
}

func (m *Model) races(earlier, next *use) bool {
	return !m.follows(next.lane, earlier.lane, earlier.step) && next.conflictsWith(earlier.Access) && !earlier.isExcused()
}

// findUnordered returns the latest of a buffer's uses that races with the next, or nil.
func (m *Model) findUnordered(uses []use, next use) *use {
	for i := len(uses) - 1; i >= 0; i-- {
		if m.races(&uses[i], &next) {
			return &uses[i]
		}
	}
	return nil
}

func (m *Model) find(next use) *Race {
	if b := m.buffers[next.Buffer]; b != nil {
		if earlier := m.findUnordered(b.uses, next); earlier != nil {
			return newRace(*earlier, next, false)
		}
	}
	for i := range m.orphans {
		if m.races(&m.orphans[i].use, &next) {
			return newRace(m.orphans[i].use, next, true)
		}
	}
	return nil
}

func (m *Model) remember(next use) {
	b := m.buffer(next.Buffer)
	b.uses = m.withUse(b.uses, next)
}

// withUse adds to a buffer's uses, and drops those that no longer matter.
func (m *Model) withUse(uses []use, next use) []use {
	uses = slices.DeleteFunc(uses, func(earlier use) bool {
		return earlier.step <= m.host.at(earlier.lane.index) || earlier.isExcused() ||
			m.follows(next.lane, earlier.lane, earlier.step) && next.supersedes(earlier.Access)
	})
	if len(uses) == maxUsesPerBuffer {
		// A write can race with more than a read can, so the oldest read goes first.
		oldest := max(0, slices.IndexFunc(uses, func(u use) bool { return !u.Writes }))
		uses = slices.Delete(uses, oldest, oldest+1)
	}
	return append(uses, next)
}

func (m *Model) buffer(address uintptr) *buffer {
	b := m.buffers[address]
	if b == nil {
		if last := len(m.spare) - 1; last >= 0 {
			b, m.spare = m.spare[last], m.spare[:last]
		} else {
			b = new(buffer)
		}
		m.buffers[address] = b
	}
	return b
}

// RecordStream notes that a buffer, once freed, is not reused until stream has caught up.
func (m *Model) RecordStream(address uintptr, stream Stream) {
	if b, l := m.buffer(address), m.lane(stream); !slices.Contains(b.recorded, l) {
		b.recorded = append(b.recorded, l)
	}
}

// EraseStream undoes RecordStream.
func (m *Model) EraseStream(address uintptr, stream Stream) {
	if b, erased := m.buffers[address], m.lane(stream); b != nil {
		b.recorded = slices.DeleteFunc(b.recorded, func(l *lane) bool { return l == erased })
	}
}

// Free notes that a buffer went back to the stream that it was allocated on.
func (m *Model) Free(address uintptr, allocatedOn Stream) {
	b := m.buffers[address]
	if b == nil {
		return
	}
	owner := m.lane(allocatedOn)
	for _, u := range b.uses {
		awaits := func(l *lane) bool { return m.follows(l, u.lane, u.step) }
		// A process group keeps its buffers from reuse by itself. Callbacks run later
		// here than on a card, so what they free is reused by other ops than it is there.
		if u.lane.isCollective() || u.lane.ID == CallbackID || awaits(owner) || slices.ContainsFunc(b.recorded, awaits) {
			continue
		}
		if len(m.orphans) == maxOrphans {
			m.orphans = slices.Delete(m.orphans, 0, 1)
		}
		m.orphans = append(m.orphans, orphan{u, owner})
	}
	delete(m.buffers, address)
	b.uses, b.recorded = b.uses[:0], b.recorded[:0]
	m.spare = append(m.spare, b)
}
