// Package wiretest joins two wire links within one process, for tests.
package wiretest

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

var errClosed = errors.New("the pipe is closed")

// A Conn is one end of a pipe, and a wire.Conn.
type Conn struct {
	in, out chan []byte
	other   *Conn
	cut     *atomic.Bool
	stop    sync.Once
	stopped chan struct{}
}

// Pipe returns two ends. Like Gloo, it holds a Send until its Receive is there.
func Pipe() (*Conn, *Conn) {
	forth, back, cut := make(chan []byte), make(chan []byte), new(atomic.Bool)
	a := &Conn{in: back, out: forth, cut: cut, stopped: make(chan struct{})}
	b := &Conn{in: forth, out: back, cut: cut, stopped: make(chan struct{}), other: a}
	a.other = b
	return a, b
}

// Cut makes the pipe lose every frame, in both directions and without a sign.
func (c *Conn) Cut() { c.cut.Store(true) }

// Send implements wire.Conn.
func (c *Conn) Send(frame []byte) error {
	if c.cut.Load() {
		return nil
	}
	select {
	case c.out <- slices.Clone(frame):
		return nil
	case <-c.stopped:
	case <-c.other.stopped:
	}
	return errClosed
}

// Receive implements wire.Conn.
func (c *Conn) Receive(buffer []byte) error {
	select {
	case frame := <-c.in:
		copy(buffer, frame)
		return nil
	case <-c.stopped:
	case <-c.other.stopped:
	}
	return errClosed
}

// Interrupt implements wire.Conn.
func (c *Conn) Interrupt() { c.stop.Do(func() { close(c.stopped) }) }

// Close implements wire.Conn.
func (c *Conn) Close() { c.Interrupt() }
