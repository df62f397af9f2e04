package order

import (
	"errors"
	"time"
)

// Event marks a point in a stream. Zero is an event that was never recorded:
// waiting for it does nothing, as on a card.
type Event uint64

type recording struct {
	reached clock
	at      time.Time
}

// Record moves event to the end of stream, and returns it. Zero makes a new event.
func (m *Model) Record(event Event, stream Stream) Event {
	r := m.events[event]
	if r == nil {
		m.lastEvent++
		event, r = m.lastEvent, new(recording)
		m.events[event] = r
	}
	r.reached, r.at = append(r.reached[:0], m.lane(stream).after...), time.Now()
	m.signals.Waits.Add(1)
	return event
}

// Wait puts stream's later work after the event.
func (m *Model) Wait(event Event, stream Stream) {
	if r := m.events[event]; r != nil {
		m.lane(stream).after.join(r.reached)
		m.relax()
	}
}

// SynchronizeEvent notes that the program has waited for an event, or seen it complete.
func (m *Model) SynchronizeEvent(event Event) {
	if r := m.events[event]; r != nil {
		m.hostSaw(r.reached)
	}
}

// Elapsed returns the time from one event to another.
func (m *Model) Elapsed(start, end Event) (time.Duration, error) {
	from, to := m.events[start], m.events[end]
	if from == nil || to == nil {
		return 0, errors.New("Both events must be recorded before calculating elapsed time.") //nolint:revive,staticcheck // PyTorch's words
	}
	// The vendor's elapsed_time waits for both.
	m.hostSaw(from.reached)
	m.hostSaw(to.reached)
	return to.at.Sub(from.at), nil
}

// Destroy forgets an event.
func (m *Model) Destroy(event Event) { delete(m.events, event) }
