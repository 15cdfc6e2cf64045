//go:build ignore

// Runs the plugin workload.so, by way of each relay*.so. All are beside the executable.
package main

import (
	"os"
	"path/filepath"
	"plugin"
)

func find(path, name string) plugin.Symbol {
	opened, err := plugin.Open(path)
	if err != nil {
		panic(err)
	}
	symbol, err := opened.Lookup(name)
	if err != nil {
		panic(err)
	}
	return symbol
}

func main() {
	folder := filepath.Dir(os.Args[0])
	run := find(folder+"/workload.so", "Main").(func())
	paths, _ := filepath.Glob(folder + "/relay*.so")
	for _, path := range paths {
		relay, next := find(path, "Relay").(func(func())), run
		run = func() { relay(next) }
	}
	run()
}
