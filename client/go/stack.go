package stackd

// An ID is what stackd_get_stackid() and stackd_emit() return. A negative one is an errno.
type ID int32

// A Stack is what an id stands for. It is shared, so don't change it.
type Stack struct {
	ID          ID
	CanonicalID ID // equal for equal stacks: merge by this
	End         End
	Frames      []Frame // leaf first
	Labels      []Label
	LabelsCut   bool // a label was left out or shortened
}

// A Frame is one call. Its strings are empty where unknown.
type Frame struct {
	Function string
	Module   string
	BuildID  string // hexadecimal
	File     string
	IP       uint64 // run-time address; a return address in all frames but the leaf
	Address  uint64 // the same as an ELF virtual address in Module
	Offset   uint64 // from the start of Function
	Line     uint32
	Word     uint16 // the index of the word of stackd_get_stack() that stands for the frame
	Kind     FrameKind
	Inlined  bool // into the next frame, with which it shares IP
	Guessed  bool // found by frame pointer without CFI, or an inlined call that is not certain
}

// A Label is a key and value that the traced runtime had set, taken with STACKD_F_LABELS.
type Label struct {
	Key, Value string
}

// An End says how a walk ended. A later daemon may add values, and none of them is complete.
type End uint16

// The ends of a walk.
const (
	EndComplete           End = iota // it reached the outermost frame
	EndMaxDepth                      // the stack has more frames than Options.MaxDepth, or the call's depth
	EndNoUnwindInfo                  // the code has neither CFI nor a frame pointer
	EndNoMapping                     // an address lies outside all executable mappings
	EndStackUnreadable               // a stack page is not mapped or not resident
	EndBadFrame                      // the CFI leads to an impossible frame
	EndSnapshotTruncated             // the stack is larger than the copy taken of it
	EndFileUnavailable               // the mapped file is gone or has changed
	EndBadFile                       // the mapped file could not be parsed
	EndOverBudget                    // the file's tables do not fit the daemon's limits
	EndProcessUnknown                // the process's mappings could not be learnt
	EndUnsupportedABI                // the process runs 32-bit code
	EndExcluded                      // the daemon's configuration excludes the process
	EndInProbe                       // the thread was inside the kernel's uprobe trampoline
	EndRuntimeNotReady               // the runtime was not attached yet, so its frames are missing
	EndRuntimeUnsupported            // this version of the runtime is unknown, so its frames are missing
	EndRuntimeUnreadable             // the runtime's own structures could not be followed
)

// String returns the name that stackctl prints.
func (e End) String() string {
	return nameAt(int(e), "complete", "max_depth", "no_unwind_info", "no_mapping",
		"stack_unreadable", "bad_frame", "snapshot_truncated", "file_unavailable", "bad_file",
		"over_budget", "process_unknown", "unsupported_abi", "excluded", "in_probe",
		"runtime_not_ready", "runtime_unsupported", "runtime_unreadable")
}

// A FrameKind says what a frame belongs to. A later daemon may add values.
//
// FrameGap is no call: it stands for frames that are missing between its neighbours. It has the
// Function "[gap]" and no address, and its stack is never complete.
type FrameKind uint16

//go:generate ../../scripts/go-frame-kinds

// String returns the name that stackctl prints.
func (k FrameKind) String() string {
	return nameAt(int(k), frameKindNames...)
}

func nameAt(index int, names ...string) string {
	if index < 0 || index >= len(names) {
		return "unknown"
	}
	return names[index]
}
