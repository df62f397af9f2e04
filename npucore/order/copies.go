package order

import "slices"

// A non-blocking copy goes on using its pinned memory after the call has returned. Those uses are
// kept apart from the card's, and are followed even while nothing else is watched.

// Host stands for the program itself, where it takes one side of a race.
var Host = Stream{Device: -1}

// A target is a pinned buffer that downloads have filled, and that no upload has read since. Once it is
// freed, nobody can see what they read, so their sources may change with no harm. vLLM drops one at
// each step, on all ranks but one.
type target struct{ isFreed bool }

func (m *Model) targetAt(address uintptr) *target {
	if address == 0 {
		return nil
	}
	if m.targets[address] == nil {
		m.targets[address] = new(target)
	}
	return m.targets[address]
}

func (u *use) isExcused() bool { return u.target != nil && u.target.isFreed }

// Copy queues a copy's use of pinned memory, whose end will be reported to FreePinned. Until
// Signals.Copies is 0 again, every wait must be reported.
func (m *Model) Copy(op string, stream Stream, pinned Access) *Race {
	next := use{Access: pinned, op: op, lane: m.lane(stream)}
	uses := m.copies[pinned.Buffer]
	var race *Race
	if earlier := m.findUnordered(uses, next); earlier != nil {
		if race = newRace(*earlier, next, false); m.RefuseRaces {
			return race
		}
	}
	next.lane.after[next.lane.index]++
	next.step = next.lane.after[next.lane.index]
	m.copies[pinned.Buffer] = m.withUse(uses, next)
	m.countCopies()
	if !pinned.Writes {
		delete(m.targets, pinned.Buffer)
	}
	return race
}

// UseOnHost returns the first race between something that the program does now and an unfinished copy.
func (m *Model) UseOnHost(op string, accesses []Access) *Race {
	for _, access := range accesses {
		for _, earlier := range slices.Backward(m.copies[access.Buffer]) {
			if access.conflictsWith(earlier.Access) {
				return newRaceWithHost(earlier, Side{op, Host, access.Writes})
			}
		}
	}
	return nil
}

// FreePinned forgets a buffer. The vendor's allocator holds it back until its copies have ended.
func (m *Model) FreePinned(address uintptr) {
	if t := m.targets[address]; t != nil {
		t.isFreed = true
		delete(m.targets, address)
	}
	delete(m.copies, address)
	m.countCopies()
}

// finishCopies takes what the program has really waited for. The host's clock would not do, since
// relax puts it ahead.
func (m *Model) finishCopies(reached clock) {
	for address, uses := range m.copies {
		uses = slices.DeleteFunc(uses, func(u use) bool { return u.step <= reached.at(u.lane.index) })
		if m.copies[address] = uses; len(uses) == 0 {
			delete(m.copies, address)
		}
	}
	m.countCopies()
}

func (m *Model) countCopies() { m.signals.Copies.Store(uint32(len(m.copies))) }
