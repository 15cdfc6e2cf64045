// Prints its own backtrace, and waits there for its input.
package main

import (
	"fmt"
	"runtime"
	"syscall"
)

func report() []byte {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for frame, _ := frames.Next(); frame.Function != "runtime.main"; frame, _ = frames.Next() {
		fmt.Printf("%s:%d ", frame.Function, frame.Line)
	}
	fmt.Println()
	return make([]byte, 1)
}

//go:noinline
func inner() {
	_, _ = syscall.Read(0, report())
}

//go:noinline
func outer() {
	inner()
}

func main() {
	outer()
}
