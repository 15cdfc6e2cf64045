package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"
)

//go:noinline
func raise(signal syscall.Signal) {
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), signal)
}

//go:noinline
func outgrow(index int) byte {
	var padding [1 << 16]byte
	padding[index] = 1
	return padding[index/2]
}

// Each leaves the goroutine's stack in another way. Builds with C add to them.
var episodes = []func(){
	func() { time.Now() },
	func() { recurse(1, runtime.Gosched) },
	func() { go func() {}() },
	func() { raise(syscall.SIGURG) },
}

// steps is for a tracer that steps one thread while the others stay stopped. It prints that
// thread's id and the number of episodes, and raises SIGSTOP before each and after the last.
func steps() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)
	for _, episode := range episodes {
		episode() // the first time takes longer
	}
	runtime.Gosched()
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(numbered(1, 4)...)))
	episodes = append(episodes, func() { outgrow(1) })
	runtime.LockOSThread()
	fmt.Println(syscall.Gettid(), len(episodes))
	raise(syscall.SIGSTOP)
	runtime.UnlockOSThread()
	for _, episode := range episodes {
		raise(syscall.SIGSTOP)
		episode()
	}
	raise(syscall.SIGSTOP)
}
