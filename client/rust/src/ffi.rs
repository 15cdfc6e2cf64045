//! libstackd's functions, and those of its structures that the crate keeps to itself.

use std::os::raw::{c_char, c_int, c_long, c_void};

use crate::{Counters, End, Event, Frame, FrameKind, Loss, LossCause};

#[repr(C)]
pub struct Session([u8; 0]);

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(8))]
pub struct Aligned(pub bool);

pub type Callback<T> = Option<unsafe extern "C" fn(*mut c_void, *const T)>;

c_struct! {
    pub struct Options = stackd_opts {
        pub sz: usize,
        pub socket_path: *const c_char,
        pub max_depth: u32,
        pub max_stacks: u32,
        pub ring_size: u32,
        pub timeout_ms: u32,
        pub lines: bool,
        pub no_thread: bool,
        pub on_stack: Callback<Stack>,
        pub on_event: Callback<Event>,
        pub on_loss: Callback<Loss>,
        pub ctx: *mut c_void,
        pub batched: bool,
        pub no_lookup: Aligned,
    }
}

c_struct! {
    pub struct Stack = stackd_stack {
        pub id: c_int,
        pub canonical_id: c_int,
        pub end: End,
        pub labels_cut: bool,
        pub frame_count: usize,
        pub label_count: usize,
    }
}

c_struct! {
    pub struct Label = stackd_label {
        pub key: *const c_char,
        pub value: *const c_char,
    }
}

c_struct! {
    pub struct ThreadOptions = stackd_threads_opts {
        pub sz: usize,
        pub flags: u64,
        pub cgroup: *const c_char,
        pub pid: c_int,
        pub descendants: bool,
        pub all: bool,
        pub only_waiting: bool,
        pub ask_runtimes: bool,
    }
}

c_struct! {
    pub struct Thread = stackd_thread {
        pub event: Event,
        pub name: *const c_char,
        pub kind: *const c_char,
        pub waiting: *const c_char,
        pub task_id: u64,
        pub state: c_char,
    }
}

pub type Visit = Option<unsafe extern "C" fn(*mut c_void, *const Thread) -> c_int>;

c_functions! {
    fn stackd_connect(opts: *const Options) -> *mut Session;
    fn stackd_close(sd: *mut Session) -> ();
    fn stackd_last_error() -> *const c_char;
    fn stackd_bind_program(sd: *mut Session, program_fd: c_int) -> c_int;
    fn stackd_bind_program_maps(
        sd: *mut Session, program_fd: c_int, map_fds: *const c_int, count: usize
    ) -> c_int;
    fn stackd_unbind_program(sd: *mut Session, program_fd: c_int) -> c_int;
    fn stackd_watch_pid(sd: *mut Session, pid: c_int) -> c_int;
    fn stackd_watch_cgroup(sd: *mut Session, path: *const c_char) -> c_int;
    fn stackd_watch_file(sd: *mut Session, path: *const c_char) -> c_int;
    fn stackd_threads(
        sd: *mut Session, opts: *const ThreadOptions, visit: Visit, ctx: *mut c_void
    ) -> c_int;
    fn stackd_lookup(sd: *mut Session, id: c_long, timeout_ms: c_int) -> *const Stack;
    fn stackd_lookup_word(
        sd: *mut Session, word: u64, timeout_ms: c_int, first: *mut usize, count: *mut usize
    ) -> *const Stack;
    fn stackd_stack_get(stack: *const Stack) -> *const Stack;
    fn stackd_stack_put(stack: *const Stack) -> ();
    fn stackd_stack_frame(stack: *const Stack, index: usize) -> *const Frame;
    fn stackd_stack_label(stack: *const Stack, index: usize) -> *const Label;
    fn stackd_forget(sd: *mut Session, id: c_long) -> c_int;
    fn stackd_poll(sd: *mut Session, timeout_ms: c_int) -> c_int;
    fn stackd_fd(sd: *mut Session) -> c_int;
    fn stackd_sync(sd: *mut Session, timeout_ms: c_int) -> c_int;
    fn stackd_finish(sd: *mut Session, timeout_ms: c_int) -> c_int;
    fn stackd_counters(sd: *mut Session, counters: *mut Counters) -> c_int;
    fn stackd_end_name(end: End) -> *const c_char;
    fn stackd_frame_kind_name(kind: FrameKind) -> *const c_char;
    fn stackd_loss_cause_name(cause: LossCause) -> *const c_char;
}
