package vendoropts

import (
	"cmp"
	"sync"

	"go.uber.org/multierr"

	"torchnpugo/npucore/errkind"
)

// Unchanged is the count that asks for a kind of core to be left as it is.
const Unchanged = -1

// Cores counts the two kinds of AI core.
type Cores struct {
	Cube   int `json:"cube_core_num"`
	Vector int `json:"vector_core_num"`
}

// Scope is what a quota covers: one stream, or with WholeDevice all of them.
type Scope struct {
	Device int   `json:"device"`
	Stream int64 `json:"stream"`
}

// WholeDevice is the Stream of a Scope that covers its device.
const WholeDevice = -1

// Quotas holds the limits on cores. A stream with none has its device's, and a
// device with none has the chip's. The zero value is ready for use.
type Quotas struct {
	mu sync.Mutex
	// A zero count means that no limit is set.
	limits map[Scope]Cores
}

// Limit sets a quota, on a chip with the given cores. As on a card, a process
// may limit a whole device only once.
func (q *Quotas) Limit(scope Scope, request, chip Cores) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for limited := range q.limits {
		if limited.Stream == WholeDevice && scope.Stream == WholeDevice {
			return errkind.Runtime.Errorf("Function 'set_device_limit' has already been called, You can only set this interface once.")
		}
	}
	if err := multierr.Combine(
		checkCount("cube_num", request.Cube, chip.Cube),
		checkCount("vector_num", request.Vector, chip.Vector),
	); err != nil {
		return err
	}
	if q.limits == nil {
		q.limits = map[Scope]Cores{}
	}
	asked := Cores{Cube: max(request.Cube, 0), Vector: max(request.Vector, 0)}
	q.limits[scope] = asked.or(q.limits[scope])
	return nil
}

// Reset removes a quota.
func (q *Quotas) Reset(scope Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.limits, scope)
}

// Get returns the cores that a scope may use, on a chip with the given cores.
func (q *Quotas) Get(scope Scope, chip Cores) Cores {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.limits[scope].or(q.limits[Scope{scope.Device, WholeDevice}]).or(chip)
}

func (c Cores) or(fallback Cores) Cores {
	return Cores{Cube: cmp.Or(c.Cube, fallback.Cube), Vector: cmp.Or(c.Vector, fallback.Vector)}
}

func checkCount(name string, count, most int) error {
	if count == Unchanged || (1 <= count && count <= most) {
		return nil
	}
	return errkind.Runtime.Errorf("%s is %d; this chip takes 1 to %d, or -1 for no change", name, count, most)
}
