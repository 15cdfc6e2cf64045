package stackd_test

// What the tests against the real daemon share. They need root, and in $STACKD_BUILD a build with
// -DSTACKD_TESTS=ON. Each has its own daemon, and probes only the process that it started.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"stackd.invalid/stackd"
)

// patience is for anything that should happen at once, even in an emulated guest.
const patience = 2 * time.Minute

func built(path string) string {
	build := os.Getenv("STACKD_BUILD")
	if build == "" {
		build, _ = filepath.Abs("../../build-test")
	}
	return filepath.Join(build, path)
}

// TestMain starts the tests again in private namespaces, where a daemon sees only their processes
// and nothing outlives the run. A guest is private as a whole.
func TestMain(m *testing.M) {
	const isolated = "STACKD_TESTS_ISOLATED"
	if os.Geteuid() != 0 || os.Getenv(isolated) != "" || os.Getenv("STACKD_GUEST") != "" {
		os.Exit(m.Run())
	}
	unshare, err := exec.LookPath("unshare")
	if err == nil {
		// The shell stays as the namespace's init, to reap orphans.
		argv := []string{"unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
			"sh", "-c", `mount -t tmpfs tmpfs /run && "$@"; exit`, "init"}
		err = syscall.Exec(unshare, append(argv, os.Args...), append(os.Environ(), isolated+"=1"))
	}
	fmt.Fprintln(os.Stderr, "cannot isolate the tests:", err)
	os.Exit(1)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%+v", err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func waitUntil(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A fixture is one test's daemon, client and traced process.
type fixture struct {
	*testing.T
	ctx    context.Context
	socket string
	pins   string
	daemon *exec.Cmd
	log    bytes.Buffer
	client *stackd.Client

	target *exec.Cmd
	input  io.Writer
	output io.Reader
}

func newFixture(t *testing.T, options stackd.Options) *fixture {
	if os.Geteuid() != 0 {
		t.Skip("loading BPF programs needs root")
	}
	folder, err := os.MkdirTemp("", "stackd-") // t.TempDir() can be too long for a socket
	check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	f := &fixture{T: t, ctx: ctx, socket: folder + "/socket", pins: folder + "/bpf"}
	t.Cleanup(func() {
		cancel()
		f.stopDaemon(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("the daemon's log:\n%s", &f.log)
		}
		syscall.Unmount(f.pins, syscall.MNT_DETACH)
		os.RemoveAll(folder)
	})
	check(t, os.Mkdir(f.pins, 0o700))
	check(t, syscall.Mount("bpf", f.pins, "bpf", 0, ""))
	f.startDaemon()
	f.startTarget()
	f.client = f.connect(options)
	return f
}

func (f *fixture) startDaemon() {
	// Each runtime makes a daemon slower to start, and the target needs none.
	f.daemon = exec.Command(built("bin/stackd"), "--socket", f.socket, "--pin-dir", f.pins+"/stackd",
		"--include-runtime=jit")
	f.daemon.Stderr = &f.log
	check(f.T, f.daemon.Start())
	waitUntil(f.T, "the daemon answers", func() bool {
		var exit unix.Siginfo
		const peek = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT
		unix.Waitid(unix.P_PID, f.daemon.Process.Pid, &exit, peek, nil)
		if exit.Signo != 0 {
			f.Fatal("the daemon did not start")
		}
		_, err := stackd.ReadStatus(f.ctx, f.socket)
		return err == nil
	})
}

func (f *fixture) stopDaemon(signal syscall.Signal) {
	if f.daemon == nil || f.daemon.Process == nil {
		return
	}
	f.daemon.Process.Signal(signal)
	f.daemon.Process.Signal(syscall.SIGCONT)
	if err := f.daemon.Wait(); err != nil && signal == syscall.SIGTERM {
		f.Errorf("the daemon ended with %v", err)
	}
	f.daemon = nil
}

// freezeDaemon keeps new ids pending. It has to be done within the daemon's heartbeat limit.
func (f *fixture) freezeDaemon() {
	check(f.T, f.daemon.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(f.daemon.Process.Pid, &status, syscall.WUNTRACED, nil)
	check(f.T, err)
}

func (f *fixture) status() *stackd.Status {
	status, err := stackd.ReadStatus(f.ctx, f.socket)
	check(f.T, err)
	return status
}

func (f *fixture) isWatched() bool {
	for _, process := range f.status().Processes {
		if process.PID == f.target.Process.Pid {
			return process.Watched
		}
	}
	return false
}

func (f *fixture) startTarget() {
	var err error
	f.target = exec.Command(built("bin/go_target"))
	f.input, err = f.target.StdinPipe()
	check(f.T, err)
	f.output, err = f.target.StdoutPipe()
	check(f.T, err)
	check(f.T, f.target.Start())
	f.Cleanup(func() {
		f.target.Process.Kill()
		f.target.Wait()
	})
	f.descend(0) // so that it has finished loading
}

// descend has the target call leaf() once for each of the depths.
func (f *fixture) descend(depths ...byte) {
	_, err := f.input.Write(depths)
	check(f.T, err)
	_, err = io.ReadFull(f.output, make([]byte, len(depths)))
	check(f.T, err)
}

func (f *fixture) connect(options stackd.Options) *stackd.Client {
	options.Socket = f.socket
	client, err := stackd.Connect(f.ctx, &options)
	check(f.T, err)
	f.Cleanup(func() { client.Close() })
	return client
}

func (f *fixture) counters() stackd.Counters {
	counters, err := f.client.Counters(f.ctx)
	check(f.T, err)
	return counters
}

// specWith returns the tests' object with only the named programs.
func specWith(t *testing.T, programs ...string) *ebpf.CollectionSpec {
	spec, err := ebpf.LoadCollectionSpec(built("tests/go/go_probes.bpf.o"))
	check(t, err)
	all := spec.Programs
	spec.Programs = make(map[string]*ebpf.ProgramSpec)
	for _, name := range programs {
		spec.Programs[name] = all[name]
	}
	return spec
}

func (f *fixture) load(programs ...string) *ebpf.Collection {
	spec := specWith(f.T, programs...)
	check(f.T, stackd.Prepare(spec))
	collection, err := ebpf.NewCollection(spec)
	check(f.T, err)
	f.Cleanup(collection.Close)
	return collection
}

// trace loads and binds the programs, watches the target, and attaches the first one to its leaf().
func (f *fixture) trace(programs ...string) *ebpf.Collection {
	collection := f.load(programs...)
	check(f.T, f.client.Bind(f.ctx, collection))
	check(f.T, f.client.WatchPID(f.ctx, f.target.Process.Pid))
	f.attach(collection.Programs[programs[0]])
	return collection
}

func (f *fixture) attach(program *ebpf.Program) {
	executable, err := link.OpenExecutable(f.target.Path)
	check(f.T, err)
	probe, err := executable.Uprobe("leaf", program, &link.UprobeOptions{PID: f.target.Process.Pid})
	check(f.T, err)
	f.Cleanup(func() { probe.Close() })
}

// idAt returns what the BPF call gave at that depth.
func (f *fixture) idAt(collection *ebpf.Collection, depth byte) (id stackd.ID) {
	f.descend(depth)
	check(f.T, collection.Maps["result"].Lookup(uint32(0), &id))
	return id
}

func (f *fixture) receive() stackd.Message {
	message, err := f.client.Receive(f.ctx)
	check(f.T, err)
	return message
}

func (f *fixture) wantDepth(id stackd.ID, depth int) *stackd.Stack {
	f.Helper()
	stack, err := f.client.Lookup(f.ctx, id)
	check(f.T, err)
	check(f.T, compareStack(stack, depth))
	return stack
}

// compareStack knows the frames from the target's source.
func compareStack(stack *stackd.Stack, depth int) error {
	if stack == nil {
		return fmt.Errorf("no stack for depth %d", depth)
	}
	var got string
	for _, frame := range stack.Frames {
		got += frame.Function + " "
	}
	want := "leaf " + strings.Repeat("descend ", depth+1) + "main "
	if !strings.HasPrefix(got, want) || !strings.HasSuffix(got, " _start ") ||
		stack.End != stackd.EndComplete {
		return fmt.Errorf("at depth %d the stack is %s(%v)", depth, got, stack.End)
	}
	return nil
}

func (f *fixture) targetPID() string {
	return fmt.Sprint(f.target.Process.Pid)
}
