package report

import (
	"crypto/rand"
	"reflect"
	"sync"
	"time"
)

// Recorder keeps the record of one process up to date.
type Recorder struct {
	folder, name string
	started      time.Time
	observe      func() Record

	mu      sync.Mutex
	written Record
}

// NewRecorder takes a function that gives the record as it stands, without its times.
func NewRecorder(folder string, observe func() Record) *Recorder {
	return &Recorder{folder: folder, name: rand.Text(), started: time.Now(), observe: observe}
}

// Flush writes the record.
func (r *Recorder) Flush() error { return r.write(true) }

// Follow writes the record at each tick at which it has changed, for the sake of
// a process that gets killed. It returns when ticks closes or a write fails.
func (r *Recorder) Follow(ticks <-chan time.Time) {
	for range ticks {
		if r.write(false) != nil {
			return
		}
	}
}

func (r *Recorder) write(evenIfSame bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.observe()
	if !evenIfSame && reflect.DeepEqual(record, r.written) {
		return nil
	}
	r.written = record
	record.Started, record.Written = r.started, time.Now()
	return record.Write(r.folder, r.name)
}
