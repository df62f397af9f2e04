package device

import (
	"fmt"

	"torchnpugo/npucore/alloc"
	"torchnpugo/npucore/order"
)

// Host stands for pinned memory where a device is asked for.
const Host = -1

type allocation struct {
	block  *alloc.Block
	device int
}

func (r *Runtime) allocator(device int) *alloc.Allocator {
	if device == Host {
		return r.pinned
	}
	return r.allocators[device]
}

// Allocate returns memory on the stream's device. No bytes give address 0.
func (r *Runtime) Allocate(stream order.Stream, bytes int64) (uintptr, error) {
	if err := r.check(stream.Device); err != nil {
		return 0, err
	}
	return r.allocate(stream, bytes)
}

// AllocatePinned returns host memory that counts as pinned.
func (r *Runtime) AllocatePinned(bytes int64) (uintptr, error) {
	return r.allocate(order.Stream{Device: Host}, bytes)
}

func (r *Runtime) allocate(stream order.Stream, bytes int64) (uintptr, error) {
	if bytes == 0 {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	request := alloc.Request{Bytes: bytes, Stream: stream.ID, Pool: r.routedPoolLocked(stream.Device)}
	block, err := r.allocator(stream.Device).Allocate(request)
	if err != nil {
		return 0, err
	}
	r.live[block.Address()] = allocation{block: block, device: stream.Device}
	return block.Address(), nil
}

// Release takes back what Allocate or AllocatePinned gave.
func (r *Runtime) Release(address uintptr) error {
	if address == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	held, found := r.live[address]
	if !found {
		return fmt.Errorf("invalid device pointer: %#x was not allocated, or was already freed", address)
	}
	delete(r.live, address)
	r.allocator(held.device).Free(held.block)
	return nil
}

// RecordStream notes that memory must not be reused before stream is done with it.
func (r *Runtime) RecordStream(_ uintptr, stream order.Stream) error {
	return r.check(stream.Device)
}

// WithAllocator runs f, alone, on the allocator of a device or of Host. f must
// not allocate or free.
func (r *Runtime) WithAllocator(device int, f func(*alloc.Allocator)) error {
	if err := r.check(device); err != nil && device != Host {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f(r.allocator(device))
	return nil
}

// EachAllocator is WithAllocator for every device.
func (r *Runtime) EachAllocator(f func(device int, allocator *alloc.Allocator)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for device, allocator := range r.allocators {
		f(device, allocator)
	}
}

// EmptyCache gives every device's idle memory back to the host.
func (r *Runtime) EmptyCache() {
	r.EachAllocator(func(_ int, allocator *alloc.Allocator) { allocator.EmptyCache() })
}
