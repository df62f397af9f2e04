package shm

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWait = 0
	futexWake = 1

	// A peer on another core usually answers within spinTime. One that shares
	// this core cannot answer until we yield. After yieldTime it is busy with
	// something else, and sleeping costs little by comparison.
	spinTime  = 2 * time.Microsecond
	yieldTime = 200 * time.Microsecond

	// A yield that takes longer than slowYield gave the core to a thread with
	// long work of its own, as on a crowded machine. A sleeper would have been
	// let back in at once, so we then only sleep, for restFactor times as long.
	slowYield   = time.Millisecond
	restFactor  = 20
	longestRest = time.Second
)

var (
	processStart = time.Now()
	yieldAgainAt atomic.Int64 // a time.Duration since processStart
)

// A Bell wakes the threads of the rank that owns it, from any process.
//
// A waiter reads Rings, then looks for work, then calls Wait with what it
// read. Work that arrives after it looked has changed the count by then.
type Bell struct {
	rings    atomic.Uint32
	sleepers atomic.Uint32
}

// Rings counts the calls to Ring.
func (b *Bell) Rings() uint32 { return b.rings.Load() }

// Ring ends every Wait. Call it after publishing the news.
func (b *Bell) Ring() {
	b.rings.Add(1)
	// A waiter that this load misses has yet to enter the kernel, which will
	// see the new count and refuse to put it to sleep.
	if b.sleepers.Load() != 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rings)), futexWake, math.MaxInt32)
	}
}

// Poll waits briefly without sleeping, and reports whether the bell has rung
// since Rings returned seen.
func (b *Bell) Poll(seen uint32) bool {
	start := time.Since(processStart)
	for b.rings.Load() == seen {
		now := time.Since(processStart)
		if now-start < spinTime {
			continue
		}
		if now-start > yieldTime || int64(now) < yieldAgainAt.Load() {
			return false
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		if took := time.Since(processStart) - now; took > slowYield {
			yieldAgainAt.Store(int64(now + min(restFactor*took, longestRest)))
		}
	}
	return true
}

// Wait sleeps until the bell has rung since Rings returned seen, or for limit.
// A signal may end it sooner.
func (b *Bell) Wait(seen uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	b.sleepers.Add(1)
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.rings)), futexWait, uintptr(seen), uintptr(unsafe.Pointer(&timeout)), 0, 0)
	b.sleepers.Add(math.MaxUint32)
}
