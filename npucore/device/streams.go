package device

import "torchnpugo/npucore/order"

// WithStreams runs f, alone, on the stream model, once it is sure that device exists.
func (r *Runtime) WithStreams(device int, f func(*order.Model)) error {
	if err := r.check(device); err != nil {
		return err
	}
	r.WithEvents(f)
	return nil
}

// WithEvents is WithStreams for work that names no device.
func (r *Runtime) WithEvents(f func(*order.Model)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(r.order)
}
