package collective

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

const (
	// inspectEvery is how often a driver looks for dead peers and deadlines.
	inspectEvery = 50 * time.Millisecond
	// watchEvery is how long a call may lie with nobody driving it. Handing
	// each call to a goroutine would cost more than a small call does.
	watchEvery = 2 * time.Millisecond
	// idleWatches is after how many idle looks the watcher ends.
	idleWatches = 5
)

// Wait drives the group until one of the calls has finished, and returns its
// position. It returns -1 after about patience, and the group's error if none
// can finish.
func (g *Group) Wait(tickets []Ticket, patience time.Duration) (position int, err error) {
	err = g.drive(patience, func() bool {
		position = slices.IndexFunc(tickets, g.finishedLocked)
		return position >= 0
	})
	return position, err
}

// Drain drives the group until no call is pending, or for about patience. It
// reports whether none is.
func (g *Group) Drain(patience time.Duration) (idle bool) {
	_ = g.drive(patience, func() bool { // a group that has failed is idle
		idle = len(g.busy) == 0
		return idle
	})
	return idle
}

// drive advances all calls until satisfied holds, which it asks with mu held.
func (g *Group) drive(patience time.Duration, satisfied func() bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if satisfied() {
		return nil
	}
	if g.err != nil {
		return g.err
	}
	g.users.Add(1)
	defer g.users.Done()
	g.drivers.Add(1)
	defer g.drivers.Add(-1)

	bell := g.segment.Bell()
	for start := time.Now(); ; {
		rings := bell.Rings()
		moved := g.advanceLocked()
		if satisfied() {
			return nil
		}
		now := time.Now()
		if now.Sub(g.inspected) >= inspectEvery {
			g.inspectLocked(now)
		}
		left := patience - now.Sub(start)
		if g.err != nil || left <= 0 {
			return g.err
		}
		polls := !g.spansHosts // polling would keep the network's threads off the core
		g.mu.Unlock()
		if !moved && (!polls || !bell.Poll(rings)) {
			bell.Wait(rings, min(left, inspectEvery))
		}
		g.mu.Lock()
	}
}

// advanceLocked gives the first call of each queue one step.
func (g *Group) advanceLocked() (moved bool) {
	if g.peers == nil {
		return false
	}
	// The watcher has no caller to take a panic, and the peers must hear of it.
	defer func() {
		if cause := recover(); cause != nil {
			g.failLocked(fmt.Sprintf("%s hit an internal error; please report it: %v\n%s", g.name(g.Rank), cause, debug.Stack()))
		}
	}()
	for _, index := range g.busy {
		q := &g.queues[index]
		if len(q.calls) == 0 { // a send to this rank has just finished this recv
			continue
		}
		p := q.calls[0]
		stepped := g.step(p)
		if g.err != nil {
			return false
		}
		if stepped {
			moved, p.stalled = true, time.Time{}
		}
	}
	g.busy = slices.DeleteFunc(g.busy, func(index int) bool { return len(g.queues[index].calls) == 0 })
	return g.takesEarly && g.takeEarly() || moved
}

func (g *Group) step(p *pending) (moved bool) {
	switch {
	case g.isBehind(p), !g.copyOnce(p, &p.Pack):
		return false
	case !p.Op.direct():
		return g.stepCollective(p)
	case p.Peer == g.Rank:
		return g.stepOwn()
	case p.Op == Send:
		return g.stepSend(p)
	}
	return g.stepRecv(p)
}

// copyOnce runs p's Pack or Unpack if it is still due, and reports whether the group goes on.
func (g *Group) copyOnce(p *pending, due *func() error) bool {
	if run := *due; run != nil && g.err == nil {
		*due = nil
		if err := run(); err != nil {
			g.failLocked(fmt.Sprintf("%s could not copy a tensor of its %v: %v", g.name(g.Rank), p.Op, err))
		}
	}
	return g.err == nil
}

// finish retires the first call of its queue.
func (g *Group) finish(p *pending) {
	if !g.copyOnce(p, &p.Unpack) {
		return
	}
	q := &g.queues[queueOf(p.Op, p.Peer)]
	q.finished++
	g.extension -= p.claimed
	if q.calls[0] = nil; len(q.calls) == 1 {
		q.calls = q.calls[:0] // keeps its room for the next call
	} else {
		q.calls = q.calls[1:]
	}
}

// watchLocked makes sure that calls advance even if nobody waits for them.
func (g *Group) watchLocked() {
	if !g.watched {
		g.watched = true
		g.users.Add(1)
		go g.watch()
	}
}

func (g *Group) watch() {
	defer g.users.Done()
	var posts uint64
	for idle := 0; ; {
		time.Sleep(watchEvery)
		if g.drivers.Load() != 0 || !g.mu.TryLock() {
			continue
		}
		neglected := len(g.busy) != 0
		if idle++; neglected || posts != g.posts {
			idle, posts = 0, g.posts
		}
		retire := idle == idleWatches || g.err != nil
		g.watched = !retire
		g.mu.Unlock()
		if retire {
			return
		}
		if neglected {
			// Its error stays on the group, for whoever calls next.
			_ = g.drive(time.Hour, func() bool { return len(g.busy) == 0 || g.drivers.Load() > 1 })
		}
	}
}
