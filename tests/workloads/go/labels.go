package main

import (
	"context"
	"fmt"
	"math/rand"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"
	"unsafe"
)

const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"

// The strings are copied, since a constant that was never read may not be in memory.
func trapWith(pairs ...string) {
	for i := range pairs {
		pairs[i] = strings.Clone(pairs[i])
	}
	pprof.Do(context.Background(), pprof.Labels(pairs...), func(context.Context) { trap() })
}

func numbered(count, width int) (pairs []string) {
	for i := 0; i < count; i++ {
		pairs = append(pairs, fmt.Sprintf("k%0*d", width-1, i), fmt.Sprintf("v%0*d", width-1, i))
	}
	return pairs
}

func labels() {
	trap()
	trapWith("otel.traceid", traceID, "user", "zoë", "empty", "")
	trapWith("otel.traceid", "other")
	trapWith(append(numbered(100, 64), "otel.traceid", traceID)...)
	trapWith("long", strings.Repeat("x", 5000))
	trapWith("nul", "a\x00b")
	for i := 0; i < 4; i++ {
		trapWith(numbered(16, 64)...)
	}
	// A map of this size is in the middle of growing.
	trapWith(numbered(27, 8)...)
}

//go:linkname setLabels runtime/pprof.runtime_setProfLabel
func setLabels(labels unsafe.Pointer)

// garbage is words that are small numbers, large ones, and pointers to each other.
func garbage() []uintptr {
	words := make([]uintptr, 512)
	for i := range words {
		inside := uintptr(unsafe.Pointer(&words[rand.Intn(len(words))]))
		choices := []uintptr{inside, inside, uintptr(rand.Intn(600)), uintptr(rand.Uint64())}
		words[i] = choices[rand.Intn(len(choices))]
	}
	return words
}

// Set by builds with C, which can reach the thread's g.
var scribbleOverG = func(words []uintptr) {}

func scribble() {
	debug.SetGCPercent(-1)
	for i := 0; i < 200; i++ {
		words := garbage()
		setLabels(unsafe.Pointer(&words[0]))
		syscall.RawSyscall(syscall.SYS_GETPGID, 0, 0, 0)
		setLabels(nil)
		scribbleOverG(words)
	}
}
