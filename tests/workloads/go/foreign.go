package main

// #include "foreign.h"
import "C"

import "unsafe"

//export goCallback
func goCallback(depth C.int) {
	switch {
	case depth > 0:
		// The goroutine's stack moves while C frames refer to it.
		recurse(40, func() {})
		C.c_relay(depth - 1)
	case depth == 0:
		probe()
		C.c_leaf()
	case depth == -1:
		allocate()
	}
}

func foreign() {
	C.c_relay(1)
	C.c_start_thread()
}

func init() {
	modes["foreign"] = foreign
	modes["busy"] = func() { busy([]func(){func() { C.c_work() }, func() { C.c_relay(-1) }}) }
	episodes = append(episodes, func() { C.c_relay(-2) })
	scribbleOverG = func(words []uintptr) { C.c_scribble(unsafe.Pointer(&words[0])) }
}
