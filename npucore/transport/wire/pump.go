package wire

import (
	"fmt"
	"slices"
	"time"

	"torchnpugo/npucore/transport"
)

// run owns the connection and the two goroutines that use it.
func (l *link) run() {
	defer close(l.done)
	conn, err := l.Dial()
	if err != nil {
		l.lose("cannot be reached", err)
		return
	}
	defer conn.Close()
	l.update(func() { l.joined, l.heard = true, time.Now() })

	received, sent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(received)
		l.lose("has died, or its connection has broken", l.receive(conn))
	}()
	go func() {
		defer close(sent)
		// A broken connection fails the receiver too, after it has read all
		// that arrived, so that is where the loss is recorded.
		_ = l.send(conn)
	}()

	select {
	case <-received:
	case <-l.closing:
	}
	l.update(func() { l.queueLocked(kindGoodbye, nil, nil) })
	patience := time.NewTimer(farewellTime)
	defer patience.Stop()
	for _, finished := range []chan struct{}{received, sent} {
		select {
		case <-finished:
		case <-patience.C:
			conn.Interrupt()
			<-finished
		}
	}
}

func (l *link) update(change func()) {
	l.mu.Lock()
	change()
	l.mu.Unlock()
	l.Wake()
}

func (l *link) lose(phrase string, cause error) {
	if cause != nil {
		l.update(func() {
			l.health = transport.Health{State: transport.Lost, Detail: fmt.Sprintf("%s (%v)", phrase, cause)}
		})
	}
}

// send returns after the goodbye, or when the connection fails.
func (l *link) send(conn Conn) error {
	pulse := time.NewTimer(l.Pulse)
	defer pulse.Stop()
	for {
		f := l.nextFrame()
		if f == nil {
			pulse.Reset(l.Pulse)
			select {
			case <-l.nudge:
			case <-pulse.C:
				l.mu.Lock()
				l.queueLocked(kindPulse, nil, nil)
				l.mu.Unlock()
			}
			continue
		}
		kind := f.word(kindWord)
		if err := conn.Send(f); err != nil || kind == kindGoodbye {
			return err
		}
		l.update(func() {
			l.sendPool.put(f)
			if kind < uint64(transport.Lanes) {
				l.counts[kind].flushed++
			}
		})
	}
}

// nextFrame takes a frame from the outbox and stamps it with the latest counts.
func (l *link) nextFrame() frame {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.outbox) == 0 {
		return nil
	}
	f := l.outbox[0]
	l.outbox = slices.Delete(l.outbox, 0, 1)
	for lane, counts := range l.counts {
		f.setWord(releasedWord+lane, counts.released)
	}
	return f
}

// receive returns after the peer's goodbye, or when the connection fails.
func (l *link) receive(conn Conn) (err error) {
	for left := false; err == nil && !left; {
		l.mu.Lock()
		f := l.recvPool.take()
		l.mu.Unlock()
		if f == nil {
			f = make(frame, maxFrame)
		}
		if err = conn.Receive(f); err == nil {
			left = f.word(kindWord) == kindGoodbye
			l.update(func() { err = l.acceptLocked(f) })
		}
	}
	return err
}

func (l *link) acceptLocked(f frame) error {
	if err := f.check(); err != nil {
		return err
	}
	for lane := range l.counts {
		counts, released := &l.counts[lane], f.word(releasedWord+lane)
		if released < counts.releasedByPeer || released > counts.sent {
			return errMalformed
		}
		counts.releasedByPeer = released
	}
	l.heard = time.Now()
	switch kind := f.word(kindWord); kind {
	case kindPulse:
	case kindNotice:
		l.notice = string(f.payload())
	case kindGoodbye:
		l.health.State = transport.Left
	default:
		if len(l.inbox[kind]) == transport.Window {
			return errMalformed
		}
		l.inbox[kind] = append(l.inbox[kind], f)
		return nil
	}
	l.recvPool.put(f)
	return nil
}
