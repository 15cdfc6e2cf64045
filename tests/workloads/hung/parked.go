// parked COUNT: goroutines wait in many ways. It prints Go's own dump of them, and then a dot.
package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

type waiter interface{ wait() }
type sleeper struct{}

func (sleeper) wait() { time.Sleep(time.Hour) }

func receive(never chan int) { <-never }

//go:noinline
func descend(depth int, never chan int) int {
	var room [100]int
	if depth == 0 {
		receive(never)
		return 0
	}
	room[depth%len(room)] = descend(depth-1, never)
	return room[depth/2%len(room)]
}

var buffer = make([]byte, 1<<26)
var busy = regexp.MustCompile(`\[(runnable|syscall|preempted|GC)`)

func dump() string {
	return string(buffer[:runtime.Stack(buffer, true)])
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	never := make(chan int)
	reader, writer, _ := os.Pipe()
	var lock sync.Mutex
	var any waiter = &sleeper{}

	debug.SetGCPercent(-1)
	lock.Lock()
	go lock.Lock()
	go any.wait()
	go func() { _, _ = reader.Read(make([]byte, 1)) }()
	go func() { runtime.LockOSThread(); select {} }()
	go descend(80, never)
	go func() {}()
	for i := 0; i < count; i++ {
		go descend(i%3, never)
	}
	text := dump()
	for busy.MatchString(text) || strings.Count(text, "[running") > 1 {
		time.Sleep(time.Millisecond)
		text = dump()
	}
	fmt.Println(text + "\n.")
	_, _ = syscall.Read(0, make([]byte, 1))
	runtime.KeepAlive(writer)
}
