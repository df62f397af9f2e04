package order

import "slices"

// groupStreams bounds the size of a clock. Groups past it share streams, which
// adds order and so can only hide a race.
const groupStreams = 64

// Launched is a collective that has been queued.
type Launched struct {
	Stream Stream // its group's
	Done   Event  // for the caller to destroy
}

// Launch queues a collective on its group's own stream, after the work so far on the caller's.
func (m *Model) Launch(op string, group int64, caller Stream, accesses []Access) (Launched, *Race) {
	own := Stream{Device: caller.Device, ID: ^(group % groupStreams)}
	m.lane(own).after.join(m.lane(caller).after)
	race := m.Use(op, own, accesses)
	if race != nil && m.RefuseRaces {
		m.lane(own).after[m.lane(own).index]++ // an empty step, so that Withdraw takes no other's
	}
	m.signals.Watching.Store(1)
	return Launched{own, m.Record(0, own)}, race
}

// Withdraw forgets a launch whose call will not be made after all.
func (m *Model) Withdraw(launched Launched) {
	l, done := m.lane(launched.Stream), m.events[launched.Done]
	if done == nil {
		return
	}
	step := done.reached[l.index]
	for _, b := range m.buffers {
		b.uses = slices.DeleteFunc(b.uses, func(u use) bool { return u.lane == l && u.step == step })
	}
	// Nobody will wait for that step, and the watching would go on until somebody did.
	if l.after[l.index] == step && m.host.at(l.index) < step {
		l.after[l.index]--
	}
	m.Destroy(launched.Done)
	m.relax()
}

// SpareInputs suits a collective that only moves data: where its input lies
// within its output, those bytes are already in place and are not written.
func SpareInputs(accesses []Access) []Access {
	for _, input := range accesses {
		if input.Writes {
			continue
		}
		for i, output := range accesses {
			if output.Writes && output.covers(input) {
				accesses[i].End, output.Start = input.Start, input.End
				accesses = append(accesses, output)
				break
			}
		}
	}
	return slices.DeleteFunc(accesses, func(a Access) bool { return a.Start == a.End })
}
