package alloc

import (
	"slices"
	"time"
)

const (
	actionAlloc         = "alloc"
	actionFreeRequested = "free_requested"
	actionFreeCompleted = "free_completed"
	actionSegmentAlloc  = "segment_alloc"
	actionSegmentFree   = "segment_free"
	actionOOM           = "oom"
)

// Event is an entry of a snapshot's device_traces.
type Event struct {
	Action  string    `json:"action"`
	Address uintptr   `json:"addr"` // for "oom", the bytes that were free
	Size    int64     `json:"size"`
	Stream  int64     `json:"stream"`
	Pool    [2]PoolID `json:"pool_id"`
	Time    int64     `json:"time_us"`
	Origin  int       `json:"origin"`
}

// history is a ring of the latest events.
type history struct {
	limit  int
	events []Event
	oldest int
}

func (h *history) add(action string, address uintptr, size int64, s *segment) {
	if h.limit > 0 {
		h.push(Event{action, address, size, s.stream, [2]PoolID{0, s.pool.id}, time.Now().UnixMicro(), 0})
	}
}

func (h *history) push(event Event) {
	if len(h.events) < h.limit {
		h.events = append(h.events, event)
		return
	}
	h.events[h.oldest] = event
	h.oldest = (h.oldest + 1) % h.limit
}

// Attribute labels a block that was just allocated, and its event, with a number
// that stands for the code that asked for it.
func (a *Allocator) Attribute(b *Block, origin int) {
	b.origin = origin
	h := &a.history
	for back := 1; back <= len(h.events); back++ {
		event := &h.events[(h.oldest+len(h.events)-back)%len(h.events)]
		if event.Action == actionAlloc && event.Address == b.address {
			event.Origin = origin
			return
		}
	}
}

// RecordHistory keeps the latest limit events from now on. Zero stops and forgets.
func (a *Allocator) RecordHistory(limit int) {
	events := a.History()
	a.history = history{limit: limit, events: slices.Clone(events[max(0, len(events)-limit):])}
}

// History returns the recorded events, oldest first.
func (a *Allocator) History() []Event {
	h := &a.history
	return append(append([]Event{}, h.events[h.oldest:]...), h.events[:h.oldest]...)
}
