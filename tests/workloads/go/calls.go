package main

type shape interface{ visit() }

type square struct{ a, b int }

func (square) visit() { inner() }

func inner() { probe() }

func outer() { inner() }

//go:noinline
func generic[T any](value T) T {
	outer()
	return value
}

//go:noinline
func recurse(depth int, leaf func()) int {
	var padding [200]byte
	if depth == 0 {
		leaf()
		return 0
	}
	padding[depth%len(padding)] = 1
	return recurse(depth-1, leaf) + int(padding[depth/2%len(padding)])
}

var nowhere *int

//go:noinline
func load(from *int) int {
	return *from
}

func fault() {
	defer func() {
		probe()
		recover()
	}()
	load(nowhere)
}

func started(done chan bool) {
	outer()
	done <- true
}

var someShape shape = &square{}

func calls() {
	outer()
	generic("text")
	someShape.visit()
	recurse(0, someShape.visit)
	recurse(300, outer)
	fault()
	done := make(chan bool)
	go started(done)
	<-done
}
