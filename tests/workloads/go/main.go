// A Go program to trace: workload MODE. It stops itself first, so that a test can watch it.
// A probe is a call of getpgid(), and prints what runtime.Callers says there as a line.
package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

var modes = map[string]func(){
	"calls":    calls,
	"busy":     func() { busy(nil) },
	"labels":   labels,
	"scribble": scribble,
	"steps":    steps,
	"switches": switches,
}

func trap() {
	syscall.RawSyscall(syscall.SYS_GETPGID, 0, 0, 0)
}

//go:noinline
func probe() {
	pcs := make([]uintptr, 1024)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Printf("%s|%s|%d\t", frame.Function, frame.File, frame.Line)
	}
	fmt.Println()
	trap()
}

// Main is the entry of the workload as a plugin.
func Main() { main() }

func main() {
	if len(os.Args) < 3 {
		raise(syscall.SIGSTOP)
	}
	modes[os.Args[1]]()
}
