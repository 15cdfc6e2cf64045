package main

import (
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var kept atomic.Value

func allocate() {
	table := map[string][]byte{}
	var keys []string
	for i := 0; i < 500; i++ {
		keys = append(keys, strconv.Itoa(i*7919%1000))
		table[keys[i]] = make([]byte, i*8)
	}
	sort.Strings(keys)
	kept.Store(table)
}

func readClock() {
	for i := 0; i < 5000; i++ {
		time.Now()
	}
}

func usePipe() {
	reader, writer, _ := os.Pipe()
	go func() {
		writer.Write(make([]byte, 200000))
		writer.Close()
	}()
	for buffer := make([]byte, 4096); ; {
		if _, err := reader.Read(buffer); err != nil {
			break
		}
	}
	reader.Close()
}

func growStack() {
	done := make(chan int)
	go func() { done <- recurse(100, runtime.Gosched) }()
	<-done
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// busy works for a second of CPU time, however loaded the machine is.
func busy(more []func()) {
	var group sync.WaitGroup
	for _, job := range append(more, allocate, readClock, usePipe, growStack) {
		group.Add(1)
		go func(job func()) {
			for cpuTime() < time.Second {
				job()
				runtime.Gosched()
			}
			group.Done()
		}(job)
	}
	group.Wait()
}

var spinning int32

//go:noinline
func spin() {
	atomic.StoreInt32(&spinning, 1)
	for atomic.LoadInt32(&spinning) == 1 {
	}
}

// switches makes the runtime leave a goroutine's stack in each way that it has.
func switches() {
	runtime.GOMAXPROCS(1)
	recurse(100, runtime.Gosched)
	kept.Store(map[string][]byte{"large": make([]byte, 1<<20)})
	go spin()
	// Only a signal takes the processor back from spin().
	for atomic.LoadInt32(&spinning) == 0 {
		runtime.Gosched()
	}
}
