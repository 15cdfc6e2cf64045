package stackd_test

import (
	"context"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"stackd.invalid/stackd"
)

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func failure(errno syscall.Errno) stackd.ID {
	return -stackd.ID(errno)
}

func TestEndToEnd(t *testing.T) {
	f := newFixture(t, stackd.Options{Lines: true})
	collection := f.trace("emit", "get", "kernel")
	depths := []byte{3, 200, 3, 0}
	f.descend(depths...)

	var events []stackd.Event
	for _, depth := range depths {
		event := f.receive().(stackd.Event)
		check(t, compareStack(event.Stack, int(depth)))
		wantEqual(t, "value", event.Value, uint64(depth))
		wantEqual(t, "pid", int(event.PID), f.target.Process.Pid)
		wantEqual(t, "comm", event.Comm, "go_target")
		events = append(events, event)
	}
	wantEqual(t, "canonical id", events[2].Stack.CanonicalID, events[0].Stack.CanonicalID)
	leaf := f.wantDepth(events[1].StackID, 200).Frames[0]
	wantEqual(t, "kind", leaf.Kind, stackd.FrameNative)
	wantEqual(t, "file", filepath.Base(leaf.File), "target.c")
	wantEqual(t, "module", filepath.Base(leaf.Module), "go_target")

	counters := f.counters()
	wantEqual(t, "ids", counters.IDs, 4)
	wantEqual(t, "events", counters.Events, 4)
	wantEqual(t, "resolved", counters.Resolved, counters.NewStacks)

	check(t, f.client.Close())
	wantEqual(t, "a call after Close", f.idAt(collection, 1), failure(syscall.ENOTCONN))
	f.wantDepth(events[0].StackID, 3)
	_, err := f.client.Receive(f.ctx)
	wantIs(t, err, stackd.ErrClosed)
	wantIs(t, f.client.Bind(f.ctx, collection), stackd.ErrClosed)
}

func TestWords(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	collection := f.load("get_words")
	check(t, f.client.Bind(f.ctx, collection))
	f.attach(collection.Programs["get_words"])
	take := func() (id stackd.ID, words [4]stackd.Word) {
		id = f.idAt(collection, 1)
		check(t, collection.Maps["last_words"].Lookup(uint32(0), &words))
		return id, words
	}

	// The process is not indexed yet, so its stack is deferred.
	id, words := take()
	whole := words[0]
	wantEqual(t, "words", words, [4]stackd.Word{whole})
	wantEqual(t, "word", [2]int{int(whole.ID()), whole.Index()}, [2]int{int(id), stackd.WholeStack})
	stack, frames, err := f.client.LookupWord(f.ctx, whole)
	check(t, err)
	wantEqual(t, "end", stack.End, stackd.EndMaxDepth)
	wantEqual(t, "frames", len(frames), len(words))

	check(t, f.client.WatchPID(f.ctx, f.target.Process.Pid))
	_, words = take()
	for i, function := range []string{"leaf", "descend", "descend", "main"} {
		wantEqual(t, "function", frames[i].Function, function)
		wantEqual(t, "word", words[i], stackd.Word(frames[i].IP))
		_, one, err := f.client.LookupWord(f.ctx, whole^stackd.Word(stackd.WholeStack^i)<<32)
		check(t, err)
		wantEqual(t, "frames", len(one), 1)
		wantEqual(t, "frame", one[0], frames[i])
	}
	_, _, err = f.client.LookupWord(f.ctx, words[0])
	wantIs(t, err, stackd.ErrInvalidID)
}

// In the guests before Linux 7 this takes the extension route, and on newer kernels the tail call.
func TestSleepable(t *testing.T) {
	accepts := func(kind string) bool {
		return exec.Command(built("bin/kernel_accepts"), kind).Run() == nil
	}
	if !accepts("sleepable_tail_call") && !accepts("freplace") {
		t.Skip("this kernel or machine lacks sleepable_uprobe")
	}
	f := newFixture(t, stackd.Options{})
	collection := f.trace("sleepable")
	if guest := os.Getenv("STACKD_GUEST"); guest != "" && guest != "newest" {
		wantEqual(t, "map type", collection.Maps["sleepable_stacks"].Type(), ebpf.Array)
		wantError(t, stackd.Prepare(specWith(t, "wrong_map")), "wrong_map", "STACKD_SLEEPABLE_MAP")
	}
	first := f.idAt(collection, 5)
	f.wantDepth(first, 5)

	f.stopDaemon(syscall.SIGKILL)
	f.startDaemon()
	waitUntil(t, "the client is back", func() bool { return f.counters().Reconnects == 1 })
	second := f.idAt(collection, 6)
	f.wantDepth(second, 6)
	f.wantDepth(first, 5)
}

func TestRestart(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	collection := f.trace("get")
	resolved := f.idAt(collection, 1)
	f.wantDepth(resolved, 1)
	f.counters()

	f.freezeDaemon()
	pending := f.idAt(collection, 2)
	soon, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	_, err := f.client.Lookup(soon, pending)
	wantIs(t, err, context.DeadlineExceeded)

	f.stopDaemon(syscall.SIGKILL)
	wantEqual(t, "loss", f.receive().(stackd.Loss), stackd.Loss{
		Kind: stackd.LostStacks, Cause: stackd.LossDaemonGone, FirstID: pending, Count: 1})
	_, err = f.client.Lookup(f.ctx, pending)
	wantIs(t, err, stackd.ErrGone)
	wantEqual(t, "a call with no daemon", f.idAt(collection, 3), failure(syscall.ENOTCONN))
	waitUntil(t, "Err names the cause", func() bool {
		return strings.Contains(f.client.Err().Error(), "stackd is not running")
	})

	// A Bind during the outage waits for the next daemon.
	late, bound := f.load("emit"), make(chan error)
	go func() { bound <- f.client.Bind(f.ctx, late) }()
	f.startDaemon()
	check(t, <-bound)
	check(t, f.client.Err())
	wantEqual(t, "watched again", f.isWatched(), true)

	again := f.idAt(collection, 1)
	wantEqual(t, "the next id", again, pending+1)
	f.wantDepth(again, 1)
	f.wantDepth(resolved, 1)
	check(t, f.client.Forget(resolved, pending))
	check(t, f.client.Sync(f.ctx))
	wantEqual(t, "held", f.status().Sessions[0].Held, 1)

	counters := f.counters()
	counters.Deferred = 0
	wantEqual(t, "counters", counters, stackd.Counters{
		IDs: 2, NotConnected: 1, NewStacks: 3, Resolved: 2, LostStacks: 1, Reconnects: 1})
}

func TestIDsComeRound(t *testing.T) {
	f := newFixture(t, stackd.Options{MaxStacks: 4})
	collection := f.trace("get")
	take := func(depth byte, want stackd.ID) {
		t.Helper()
		wantEqual(t, "id", f.idAt(collection, depth), want)
		f.wantDepth(want, int(depth))
	}
	giveBack := func(ids ...stackd.ID) {
		check(t, f.client.Forget(ids...))
		check(t, f.client.Sync(f.ctx))
	}
	take(1, 1)
	take(2, 2)
	take(3, 3)
	giveBack(2)

	f.stopDaemon(syscall.SIGKILL)
	waitUntil(t, "the session has ended", func() bool { return f.client.SkipTo(math.MaxInt32) })
	f.startDaemon()
	waitUntil(t, "the client is back", func() bool { return f.counters().Reconnects == 1 })
	take(4, math.MaxInt32)
	take(5, 2)
	for id := stackd.ID(4); id < 20; id++ {
		take(6, id)
		giveBack(id)
	}
	for id, depth := range map[stackd.ID]int{1: 1, 2: 5, 3: 3, math.MaxInt32: 4} {
		f.wantDepth(id, depth)
	}
}

func TestCloseLeavesNoEventBehind(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	f.trace("emit")
	f.freezeDaemon()
	f.descend(1, 1)
	check(t, f.client.Close())
	loss := f.receive().(stackd.Loss)
	wantEqual(t, "cause", loss.Cause, stackd.LossTimedOut)
	for i := 0; i < 2; i++ {
		wantEqual(t, "value", f.receive().(stackd.Event).Value, 1)
	}
}

// Every method is in use while daemons come and go. No event may get another's stack.
func TestConcurrentUseAcrossRestarts(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	f.trace("emit")
	spare := f.load("get")
	ctx, stop := context.WithCancel(f.ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	repeat := func(work func() error) {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				if err := work(); err != nil && ctx.Err() == nil {
					t.Error(err)
					return
				}
			}
		}()
	}
	var depths sync.Map
	consume := func() error {
		message, err := f.client.Receive(ctx)
		event, ok := message.(stackd.Event)
		if !ok || event.Stack == nil {
			return err
		}
		if depth, _ := depths.LoadOrStore(event.StackID, event.Value); depth != event.Value {
			t.Errorf("id %d stood for the depths %d and %d", event.StackID, depth, event.Value)
		}
		if err := f.client.Forget(event.StackID); err != nil {
			return err
		}
		return compareStack(event.Stack, int(event.Value))
	}
	repeat(consume)
	repeat(consume)
	repeat(func() error { f.descend(1, 2, 3); return nil })
	repeat(func() error { return f.client.Sync(ctx) })
	repeat(func() error { _, err := f.client.Counters(ctx); return err })
	repeat(func() error {
		if err := f.client.Bind(ctx, spare); err != nil {
			return err
		}
		return f.client.Unbind(ctx, spare)
	})

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, 0} {
		goal := f.counters().Resolved + 30
		waitUntil(t, "stacks flow", func() bool { return f.counters().Resolved >= goal || t.Failed() })
		if signal != 0 {
			f.stopDaemon(signal)
			f.startDaemon()
		}
	}
}

func TestForgetMakesRoom(t *testing.T) {
	f := newFixture(t, stackd.Options{MaxStacks: 2})
	collection := f.trace("get")
	first, second := f.idAt(collection, 1), f.idAt(collection, 2)
	wantEqual(t, "a third stack", f.idAt(collection, 3), failure(syscall.ENOSPC))

	check(t, f.client.Forget(first, first))
	wantIs(t, f.client.Forget(1000), stackd.ErrInvalidID)
	check(t, f.client.Sync(f.ctx))
	_, err := f.client.Lookup(f.ctx, first)
	wantIs(t, err, stackd.ErrGone)
	wantEqual(t, "the forgotten stack's id", f.idAt(collection, 1), second+1)
	f.wantDepth(second, 2)
	wantEqual(t, "max_stacks", f.counters().MaxStacks, 1)
}

func TestEventsAreReceivedOrReported(t *testing.T) {
	f := newFixture(t, stackd.Options{MaxEvents: 10})
	f.trace("emit")
	f.descend(make([]byte, 100)...)
	check(t, f.client.Sync(f.ctx))
	check(t, f.client.Close())

	wantEqual(t, "loss", f.receive().(stackd.Loss),
		stackd.Loss{Kind: stackd.LostEvents, Cause: stackd.LossClientSlow, Count: 90})
	for i := 0; i < 10; i++ {
		check(t, compareStack(f.receive().(stackd.Event).Stack, 0))
	}
	_, err := f.client.Receive(f.ctx)
	wantIs(t, err, stackd.ErrClosed)
	wantEqual(t, "lost_events", f.counters().LostEvents, 90)
}

// This is how a tool that uses bpf2go loads its object.
func TestBindAssignedParts(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	var parts struct {
		Emit    *ebpf.Program `ebpf:"emit"`
		Stacks  *ebpf.Map     `ebpf:"stacks"`
		Binding *ebpf.Map     `ebpf:"stackd_binding"`
		Slots   *ebpf.Map     `ebpf:"stackd_slots"`
	}
	check(t, specWith(t, "emit").LoadAndAssign(&parts, nil))
	collection := &ebpf.Collection{
		Programs: map[string]*ebpf.Program{"emit": parts.Emit},
		Maps: map[string]*ebpf.Map{
			"stacks": parts.Stacks, "stackd_binding": parts.Binding, "stackd_slots": parts.Slots},
	}
	defer collection.Close()
	check(t, f.client.Bind(f.ctx, collection))
	f.attach(parts.Emit)
	f.descend(7)
	check(t, compareStack(f.receive().(stackd.Event).Stack, 7))
}

func TestWatchCgroup(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	root, err := exec.Command("findmnt", "-nfo", "TARGET", "-t", "cgroup2").Output()
	check(t, err)
	own, err := os.ReadFile("/proc/self/cgroup")
	check(t, err)
	_, name, _ := strings.Cut(string(own), "0::")
	parent := strings.TrimSpace(string(root)) + strings.TrimSpace(name)
	cgroup, err := os.MkdirTemp(parent, "stackd-test-")
	check(t, err)
	defer waitUntil(t, "the cgroup is removed", func() bool {
		f.target.Process.Kill()
		return os.Remove(cgroup) == nil
	})
	check(t, os.WriteFile(cgroup+"/cgroup.procs", []byte(f.targetPID()), 0))

	wantEqual(t, "watched before", f.isWatched(), false)
	check(t, f.client.WatchCgroup(f.ctx, cgroup))
	wantEqual(t, "watched", f.isWatched(), true)
}

func TestThreads(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	pid := f.target.Process.Pid
	f.descend(1)
	threads, err := f.client.Threads(f.ctx, stackd.ThreadOptions{PID: pid, Flags: 1 << 8})
	check(t, err)
	comm, err := os.ReadFile("/proc/" + f.targetPID() + "/comm")
	check(t, err)
	wantEqual(t, "tid", int(threads[0].TID), pid)
	wantEqual(t, "name", threads[0].Name+"\n", string(comm))
	stack, err := f.client.Lookup(f.ctx, threads[0].StackID)
	check(t, err)
	wantEqual(t, "outermost function", stack.Frames[len(stack.Frames)-1].Function, "_start")

	_, err = f.client.Threads(f.ctx, stackd.ThreadOptions{})
	wantError(t, err, "needs one of")
}

func TestWatchFile(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	isIndexed := func() bool {
		for _, process := range f.status().Processes {
			if process.PID == f.target.Process.Pid {
				return true
			}
		}
		return false
	}
	wantEqual(t, "indexed before", isIndexed(), false)
	check(t, f.client.WatchFile(f.ctx, f.target.Path))
	wantEqual(t, "indexed", isIndexed(), true)
	wantError(t, f.client.WatchFile(f.ctx, t.TempDir()), "not a regular file")
}

func TestMistakes(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	_, err := stackd.Connect(f.ctx, &stackd.Options{Socket: f.socket + ".absent"})
	wantError(t, err, "stackd is not running", f.socket+".absent")
	_, err = stackd.Connect(f.ctx, &stackd.Options{Socket: f.socket, RingSize: 12345})
	var refusal *stackd.DaemonError
	wantEqual(t, "a DaemonError", errors.As(err, &refusal), true)
	wantIs(t, err, syscall.EINVAL)
	wantError(t, err, "ring_size")

	wantError(t, f.client.Bind(f.ctx, &ebpf.Collection{}), "stackd.bpf.h")
	wantError(t, f.client.Bind(f.ctx, f.load()), "STACKD_MAP")
	collection := f.trace("get")
	wantError(t, f.connect(stackd.Options{}).Bind(f.ctx, collection), "bound already")
	id := f.idAt(collection, 4)
	check(t, f.client.Unbind(f.ctx, collection))
	wantError(t, f.client.Unbind(f.ctx, collection), "not bound")
	f.wantDepth(id, 4)

	_, err = f.client.Lookup(f.ctx, f.idAt(collection, 4))
	wantIs(t, err, stackd.ErrInvalidID)
	wantError(t, err, syscall.ENOTCONN.Error())
	wantIs(t, f.client.WatchPID(f.ctx, 1<<22+1), syscall.ESRCH)
	wantError(t, f.client.WatchCgroup(f.ctx, t.TempDir()), "cgroup")
}

func TestKindsAreRefusedByName(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	wantError(t, f.client.Bind(f.ctx, f.load("on_packet")), "on_packet",
		"does not serve socket_filter programs: they trace no thread")

	err := f.client.Bind(f.ctx, f.load("writable"))
	if exec.Command(built("bin/kernel_accepts"), "raw_tp_writable").Run() == nil {
		check(t, err)
	} else {
		wantError(t, err, "does not serve raw_tp_writable programs: this kernel attaches none")
	}
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, stackd.Options{})
	collection := f.load("get")
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		return len(entries)
	}
	// The fixture's own client starts its last goroutine after Connect has returned.
	waitUntil(t, "the first client has settled", func() bool {
		stacks := make([]byte, 1<<20)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "serve.func1")
	})
	before, goroutines := descriptors(), runtime.NumGoroutine()

	client := f.connect(stackd.Options{})
	check(t, client.Bind(f.ctx, collection))
	check(t, client.WatchPID(f.ctx, f.target.Process.Pid))
	// Close must not wait for a daemon that does not answer.
	f.freezeDaemon()
	watched := make(chan error)
	go func() { watched <- client.WatchPID(f.ctx, f.target.Process.Pid) }()
	check(t, client.Close())
	wantIs(t, <-watched, stackd.ErrClosed)

	wantEqual(t, "descriptors", descriptors(), before)
	waitUntil(t, "its goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
}
