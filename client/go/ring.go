package stackd

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
)

// A ring hands the records of a session's ring buffer to consume, one at a time, from a goroutine.
//
// Only closing a ringbuf.Reader interrupts its wait. The position lives in the kernel, so the next
// reader goes on where the last one stopped.
type ring struct {
	buffer  *ebpf.Map
	consume func(record []byte)
	fail    func(error) // called if the goroutine can't go on

	mu      sync.Mutex
	reader  *ringbuf.Reader // nil while no goroutine reads
	stopped chan struct{}
}

func (r *ring) start() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.follow()
}

// catchUp returns once all that is in the ring now has been consumed.
func (r *ring) catchUp() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reader == nil {
		return nil
	}
	err := r.drain()
	if err == nil {
		err = r.follow()
	}
	if err != nil {
		r.fail(err)
	}
	return err
}

// finish consumes what is left, and stops for good.
func (r *ring) finish() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.drain()
}

func (r *ring) follow() error {
	reader, err := ringbuf.NewReader(r.buffer)
	if err != nil {
		return fmt.Errorf("open the ring: %w", err)
	}
	r.reader, r.stopped = reader, make(chan struct{})
	go func(stopped chan struct{}) {
		defer close(stopped)
		var record ringbuf.Record
		for {
			if err := reader.ReadInto(&record); errors.Is(err, os.ErrClosed) {
				return
			} else if err != nil {
				r.fail(fmt.Errorf("read the ring: %w", err))
				return
			}
			r.consume(record.RawSample)
		}
	}(r.stopped)
	return nil
}

// drain stops the goroutine, and reads until the ring is empty. It reads no more than the ring can
// hold, so that a fast writer can't keep it going.
func (r *ring) drain() error {
	if r.reader != nil {
		r.reader.Close()
		<-r.stopped
		r.reader = nil
	}
	reader, err := ringbuf.NewReader(r.buffer)
	if err != nil {
		return fmt.Errorf("open the ring: %w", err)
	}
	defer reader.Close()
	reader.SetDeadline(time.Now())
	var record ringbuf.Record
	for left := int64(r.buffer.MaxEntries()); left > 0; left -= int64(len(record.RawSample)) {
		if err := reader.ReadInto(&record); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return fmt.Errorf("read the ring: %w", err)
		}
		r.consume(record.RawSample)
	}
	return nil
}
