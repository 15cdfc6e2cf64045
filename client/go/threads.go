package stackd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// ThreadOptions are those of struct stackd_threads_opts. Set one of PID, Cgroup and All.
type ThreadOptions struct {
	PID         int    // a process of the caller's pid namespace
	Descendants bool   // of that process too
	Cgroup      string // a cgroup v2 directory, with those below it
	All         bool   // every process of the caller's pid namespace
	Flags       uint64 // as for stackd_get_stackid(), so 0 gives only the kernel's frames
	OnlyWaiting bool   // a thread that is on a CPU is not sampled, and gets the ID -ESTALE
	AskRuntimes bool   // for the threads' whole names, and for tasks such as parked goroutines
}

// A Thread is one of the kernel's, or a runtime's task, whose TID is 0.
type Thread struct {
	Event          // its StackID may be a negative errno, and its Stack is nil
	Name    string // the runtime's, or else the Comm
	Kind    string // "thread", or the runtime's word for a task
	Waiting string // what a task waits for
	TaskID  uint64 // the runtime's number for a task
	State   byte   // as in /proc/PID/stat
}

type wireThread struct {
	wireHeader
	stackID             ID
	pid, tid, cpu       uint32
	time, cgroupID      uint64
	comm                [16]byte
	state               byte
	name, kind, waiting uint32
	taskID              uint64
}

func (d *decoder) thread() Thread {
	wire := readHead[wireThread](d)
	thread := Thread{
		Event: Event{
			StackID:  wire.stackID,
			PID:      wire.pid,
			TID:      wire.tid,
			CPU:      wire.cpu,
			Time:     time.Duration(wire.time),
			CgroupID: wire.cgroupID,
			Comm:     unix.ByteSliceToString(wire.comm[:]),
		},
		Name:    d.string(wire.name),
		Kind:    d.string(wire.kind),
		Waiting: d.string(wire.waiting),
		TaskID:  wire.taskID,
		State:   wire.state,
	}
	if thread.TID != 0 {
		thread.Kind = "thread"
		if thread.Name == "" {
			thread.Name = thread.Comm
		}
	}
	return thread
}

// Threads takes the stack of every thread of some processes, running or not, without stopping any.
// Pass each StackID to [Client.Lookup]. It needs no bound program, but the privilege to load one.
func (c *Client) Threads(ctx context.Context, options ThreadOptions) ([]Thread, error) {
	in := parameters{
		"all":          options.All,
		"descendants":  options.Descendants,
		"flags":        options.Flags,
		"only_waiting": options.OnlyWaiting,
		"ask_runtimes": options.AskRuntimes,
	}
	var fds []int
	if options.PID != 0 {
		fd, err := unix.PidfdOpen(options.PID, 0)
		if err != nil {
			return nil, fmt.Errorf("open process %d: %w", options.PID, err)
		}
		defer unix.Close(fd)
		in["pidfd"], fds = 0, []int{fd}
	}
	if options.Cgroup != "" {
		directory, err := os.Open(options.Cgroup)
		if err != nil {
			return nil, err
		}
		defer directory.Close()
		in["cgroup"], fds = 0, []int{int(directory.Fd())}
	}
	var data []byte
	err := c.withSession(ctx, func(s *session) (err error) {
		if err = s.showProgram(ctx); err == nil {
			data, err = s.readThreads(ctx, in, fds)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read threads: %w", err)
	}
	return decodeThreads(data)
}

// showProgram shows the daemon that this client may trace, and has it load its entry for samples.
func (s *session) showProgram(ctx context.Context) error {
	nothing := asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.PerfEvent, Instructions: nothing})
	if err != nil {
		return err
	}
	defer program.Close()
	return call(ctx, s.conn, "GetEntry", parameters{"program": 0}, nil, program.FD())
}

func (s *session) readThreads(ctx context.Context, in parameters, fds []int) ([]byte, error) {
	out := struct{ Threads int }{-1}
	reply, err := callForFDs(ctx, s.conn, "GetThreads", in, &out, fds...)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	fd, err := reply.Take(out.Threads)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "threads")
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
}

func decodeThreads(data []byte) (threads []Thread, err error) {
	for len(data) > 0 {
		d := &decoder{data: data}
		header := readHead[wireHeader](d)
		if d.err != nil || header.size == 0 || uint64(header.size) > uint64(len(data)) {
			return nil, errors.New("bad thread record: its size is wrong")
		}
		d.data, data = data[:header.size], data[header.size:]
		if header.kind == recordThread && header.version == recordVersion {
			threads = append(threads, d.thread())
		}
		if d.err != nil {
			return nil, fmt.Errorf("bad thread record: %w", d.err)
		}
	}
	return threads, nil
}
