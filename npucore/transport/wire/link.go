// Package wire links ranks that cannot share memory, over a connection that
// somebody else supplies. It adds lanes, flow control, a heartbeat and an
// orderly end, and opens no socket itself.
package wire

import (
	"slices"
	"sync"
	"time"

	"torchnpugo/npucore/transport"
)

// A Conn carries whole frames, in order. One Send and one Receive may block at
// the same time.
type Conn interface {
	Send(frame []byte) error
	// Receive puts the next frame at the start of buffer.
	Receive(buffer []byte) error
	// Interrupt makes every Send and Receive fail, now and from now on.
	Interrupt()
	// Close frees the connection, when no call is in progress.
	Close()
}

// Options are what a link needs from its owner.
type Options struct {
	// Dial blocks until the peer has dialled too. The owner must make it
	// return before closing the link.
	Dial func() (Conn, error)
	// Wake tells the owner that something has changed.
	Wake func()
	// Pulse is the longest that the link stays silent.
	Pulse time.Duration
}

// farewellTime bounds the wait for the peer to answer a goodbye. Its answer
// proves that it has all our frames, which closing a socket could discard.
const farewellTime = 500 * time.Millisecond

type link struct {
	Options
	opened  bool
	nudge   chan struct{} // wakes the sender
	closing chan struct{}
	done    chan struct{} // closed when run has freed everything

	mu       sync.Mutex // guards the rest
	joined   bool
	health   transport.Health
	heard    time.Time
	notice   string
	outbox   []frame
	inbox    [transport.Lanes][]frame
	counts   [transport.Lanes]struct{ sent, flushed, releasedByPeer, released uint64 }
	sendPool pool
	recvPool pool
}

// New returns a link that dials when it is first opened.
func New(options Options) transport.Link {
	return &link{
		Options: options,
		nudge:   make(chan struct{}, 1),
		closing: make(chan struct{}),
		done:    make(chan struct{}),
	}
}

func (l *link) Open() {
	if !l.opened {
		l.opened = true
		go l.run()
	}
}

func (l *link) Joined() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.joined
}

func (l *link) Send(lane transport.Lane, header *transport.Header, payload []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[lane].sent++
	l.queueLocked(uint64(lane), header, payload)
}

func (l *link) queueLocked(kind uint64, header *transport.Header, payload []byte) {
	l.outbox = append(l.outbox, build(l.sendPool.take(), kind, header, payload))
	select {
	case l.nudge <- struct{}{}:
	default:
	}
}

func (l *link) Flushed(lane transport.Lane) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := &l.counts[lane]
	return max(counts.flushed, counts.releasedByPeer) == counts.sent
}

func (l *link) Unreleased(lane transport.Lane) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(l.counts[lane].sent - l.counts[lane].releasedByPeer)
}

func (l *link) Peek(lane transport.Lane, header *transport.Header) ([]byte, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inbox[lane]) == 0 {
		return nil, false, nil
	}
	f := l.inbox[lane][0]
	for i := range header {
		header[i] = f.word(headerWord + i)
	}
	return f.payload(), true, nil
}

func (l *link) Release(lane transport.Lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recvPool.put(l.inbox[lane][0])
	l.inbox[lane] = slices.Delete(l.inbox[lane], 0, 1)
	l.counts[lane].released++
	// Any frame carries the count, and only in this lane does a sender wait for it.
	if lane == transport.Direct && len(l.outbox) == 0 {
		l.queueLocked(kindPulse, nil, nil)
	}
}

func (l *link) Notify(notice string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queueLocked(kindNotice, nil, []byte(notice[:min(len(notice), transport.MaxNotice)]))
}

func (l *link) Notice() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.notice
}

func (l *link) Probe() transport.Health {
	l.mu.Lock()
	defer l.mu.Unlock()
	health := l.health
	if l.joined {
		health.Silence = max(0, time.Since(l.heard)-l.Pulse)
	}
	return health
}

func (l *link) Close() {
	if l.opened {
		close(l.closing)
		<-l.done
	}
}
