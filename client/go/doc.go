// Package stackd connects BPF programs that use stackd.bpf.h to the stackd daemon, and turns the
// ids that they get into named stacks. It needs no cgo.
//
//	err := stackd.Prepare(spec)
//	collection, err := ebpf.NewCollection(spec)
//	client, err := stackd.Connect(ctx, nil)
//	defer client.Close()
//	err = client.Bind(ctx, collection)
//	// Attach the programs, and get an id from them.
//	stack, err := client.Lookup(ctx, id)
//
// Compile the BPF source with -DSTACKD_NO_WEAK, since cilium/ebpf refuses weak symbols.
//
// A client outlives the daemon. When a new one starts, the client binds and watches again by
// itself. Stacks that had arrived stay valid, and no id is used twice.
//
// Names come from traced processes and may hold any bytes: quote them before they reach a terminal.
package stackd
