//go:build ignore

// A plugin that only adds frames.
package main

func inlined(next func()) { next() }

func Relay(next func()) { inlined(next) }
