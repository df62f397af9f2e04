package shm

import (
	"errors"
	"fmt"

	"torchnpugo/npucore/transport"
)

var errCorrupt = errors.New("its shared memory is corrupt")

type link struct {
	own     *Segment
	theirs  view
	owner   Process // of theirs
	out, in *port   // in own and in theirs

	// Private copies of the counts in out, which a peer could overwrite.
	sent, released [transport.Lanes]uint64
}

func (l *link) Open() {}

func (l *link) Joined() bool { return l.in.joined.Load() != 0 }

func (l *link) Send(lane transport.Lane, header *transport.Header, payload []byte) {
	queue := &l.out.lanes[lane]
	m := &queue.messages[l.sent[lane]%transport.Window]
	m.header, m.offset, m.length = *header, l.own.offsetOf(payload), uint64(len(payload))
	l.sent[lane]++
	queue.sent.Store(l.sent[lane])
	l.theirs.control.bell.Ring()
}

// Flushed holds once the peer's mapping keeps our segment alive.
func (l *link) Flushed(transport.Lane) bool { return l.Joined() }

func (l *link) Unreleased(lane transport.Lane) int {
	return int(min(l.sent[lane]-l.in.lanes[lane].released.Load(), transport.Window))
}

func (l *link) Peek(lane transport.Lane, header *transport.Header) ([]byte, bool, error) {
	queue := &l.in.lanes[lane]
	waiting := queue.sent.Load() - l.released[lane]
	if waiting == 0 {
		return nil, false, nil
	}
	m := &queue.messages[l.released[lane]%transport.Window]
	offset, length, room := m.offset, m.length, uint64(len(l.theirs.staging))
	if waiting > transport.Window || offset > room || length > room-offset {
		return nil, false, errCorrupt
	}
	*header = m.header
	return l.theirs.staging[offset : offset+length], true, nil
}

func (l *link) Release(lane transport.Lane) {
	l.released[lane]++
	l.out.lanes[lane].released.Store(l.released[lane])
	if lane == transport.Direct {
		l.theirs.control.bell.Ring()
	}
}

func (l *link) Notify(notice string) {
	if control := l.own.control; control.noticeLength.Load() == 0 {
		control.noticeLength.Store(uint32(copy(control.notice[:], notice)))
	}
	l.theirs.control.bell.Ring()
}

func (l *link) Notice() string {
	control := l.theirs.control
	return string(control.notice[:min(control.noticeLength.Load(), transport.MaxNotice)])
}

func (l *link) Probe() transport.Health {
	// In this order, a peer that leaves and then exits is never taken for dead.
	state := l.owner.state()
	if l.theirs.control.left.Load() != 0 {
		state = transport.Left
	}
	return health(state, l.owner)
}

func (l *link) Close() {
	l.own.control.left.Store(1)
	l.theirs.unmap()
}

func health(state transport.State, owner Process) transport.Health {
	if state == transport.Lost {
		return transport.Health{State: state, Detail: fmt.Sprintf("has died (process %d)", owner.ID)}
	}
	return transport.Health{State: state}
}

// absent is the link to a peer whose segment was gone before we could map it.
type absent struct{ owner Process }

func (absent) Open()                                          {}
func (absent) Joined() bool                                   { return false }
func (absent) Send(transport.Lane, *transport.Header, []byte) {}
func (absent) Flushed(transport.Lane) bool                    { return false }
func (absent) Unreleased(transport.Lane) int                  { return transport.Window }
func (absent) Release(transport.Lane)                         {}
func (absent) Notify(string)                                  {}
func (absent) Notice() string                                 { return "" }
func (absent) Close()                                         {}

func (absent) Peek(transport.Lane, *transport.Header) ([]byte, bool, error) {
	return nil, false, nil
}

func (a absent) Probe() transport.Health {
	if a.owner.state() == transport.Lost {
		return health(transport.Lost, a.owner)
	}
	return health(transport.Left, a.owner)
}
