// Package order models streams and events. Kernels have finished when they
// return, so nothing here waits: it only keeps track of what a card would
// guarantee about their order, in vector clocks, and finds the ops that depend
// on more than that.
package order

import "fmt"

// Stream names a queue of work. ID 0 is a device's default stream.
type Stream struct {
	Device int
	ID     int64
}

// A pooled stream's ID is its kind followed by its place in the pool, as the vendor's are.
const (
	placeBits    = 5
	ordinaryKind = 3
	urgentKind   = 4
)

// CallbackID is the stream on which each device runs the callbacks of futures.
const CallbackID = 5 << placeBits

// A process group's stream has a negative ID.
func (s Stream) isCollective() bool { return s.ID < 0 }

func (s Stream) String() string {
	if s == Host {
		return "the CPU"
	}
	if s.isCollective() {
		return fmt.Sprintf("the hccl stream of npu:%d", s.Device)
	}
	if s.ID == CallbackID {
		return fmt.Sprintf("the stream of future callbacks of npu:%d", s.Device)
	}
	if s.ID == 0 {
		return fmt.Sprintf("the default stream of npu:%d", s.Device)
	}
	return fmt.Sprintf("stream %d of npu:%d", s.ID, s.Device)
}

// A clock counts, for each lane, the steps that are known to have finished.
type clock []uint64

func (c clock) at(lane int) uint64 {
	if lane < len(c) {
		return c[lane]
	}
	return 0
}

func (c *clock) join(other clock) {
	if missing := len(other) - len(*c); missing > 0 {
		*c = append(*c, make(clock, missing)...)
	}
	for lane, step := range other {
		(*c)[lane] = max((*c)[lane], step)
	}
}

// A lane is the state of a stream that has been used.
type lane struct {
	Stream
	index int
	after clock // what this stream's next step is certain to follow
}

type poolKey struct {
	device int
	kind   int64
}

// Model holds the streams and events of a process. It is not safe for concurrent use.
type Model struct {
	// RefuseRaces says that an op which races will not run, and so leaves no trace.
	RefuseRaces bool

	poolSize int
	handed   map[poolKey]int
	lanes    map[Stream]*lane
	host     clock // what the program has waited for, and so all later work follows

	events    map[Event]*recording
	lastEvent Event

	signals        *Signals
	severalStreams bool
	buffers        map[uintptr]*buffer
	spare          []*buffer
	orphans        []orphan
	copies         map[uintptr][]use // of pinned buffers
	targets        map[uintptr]*target
}

// NewModel gives each device two pools of poolSize streams, which is at most 32.
func NewModel(poolSize int) *Model {
	return &Model{
		poolSize: poolSize, handed: map[poolKey]int{}, lanes: map[Stream]*lane{},
		events: map[Event]*recording{}, signals: new(Signals), buffers: map[uintptr]*buffer{},
		copies: map[uintptr][]use{}, targets: map[uintptr]*target{},
	}
}

// StreamFromPool hands out a device's streams in turn. Negative priorities have their own pool.
func (m *Model) StreamFromPool(device, priority int) Stream {
	key := poolKey{device, ordinaryKind}
	if priority < 0 {
		key.kind = urgentKind
	}
	place := m.handed[key]
	m.handed[key] = (place + 1) % m.poolSize
	return Stream{device, key.kind<<placeBits | int64(place)}
}

func (m *Model) lane(stream Stream) *lane {
	l := m.lanes[stream]
	if l == nil {
		l = &lane{Stream: stream, index: len(m.lanes), after: make(clock, len(m.lanes)+1)}
		m.lanes[stream] = l
	}
	return l
}

// SynchronizeStream notes that the program has waited for a stream.
func (m *Model) SynchronizeStream(stream Stream) { m.hostSaw(m.lane(stream).after) }

// SynchronizeDevice notes that the program has waited for all of a device's streams.
func (m *Model) SynchronizeDevice(device int) { m.synchronize(device, true) }

// SynchronizeKernels leaves out the device's collectives, which unlike kernels
// really are still running unless somebody waited for them.
func (m *Model) SynchronizeKernels(device int) { m.synchronize(device, false) }

func (m *Model) synchronize(device int, withCollectives bool) {
	var reached clock
	for _, l := range m.lanes {
		if l.Device == device && (withCollectives || !l.isCollective()) {
			reached.join(l.after)
		}
	}
	m.hostSaw(reached)
}

func (m *Model) hostSaw(reached clock) {
	m.host.join(reached)
	m.finishCopies(reached)
	m.signals.Waits.Add(1)
	m.relax()
}
