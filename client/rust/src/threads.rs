//! The threads of other processes, running or not.

use std::ffi::CStr;
use std::os::raw::{c_char, c_int, c_void};
use std::path::Path;

use crate::error::{c_path, check};
use crate::{ffi, Error, Event, Result, Session, Text};

/// Whose threads [`Session::threads`] takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Processes<'a> {
    /// One of the tool's pid namespace.
    One(u32),
    /// The same, with its descendants.
    Family(u32),
    /// Those of a cgroup v2 directory, and of those below it.
    Cgroup(&'a Path),
    /// All of the tool's pid namespace.
    All,
}

/// A thread of the kernel's, or a runtime's task, such as a parked goroutine, whose `tid` is 0.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Its `stack_id` may be a negative errno.
    pub event: Event,
    /// As in `/proc/PID/stat`.
    pub state: char,
    /// The runtime's number for a task.
    pub task_id: u64,
    name: Vec<u8>,
    kind: Vec<u8>,
    waiting: Option<Vec<u8>>,
}

impl Thread {
    /// The runtime's name for it, or else its comm.
    pub fn name(&self) -> Text<'_> {
        Text(&self.name)
    }

    /// `thread`, or the runtime's word for a task.
    pub fn kind(&self) -> Text<'_> {
        Text(&self.kind)
    }

    /// What a task waits for.
    pub fn waiting(&self) -> Option<Text<'_>> {
        self.waiting.as_deref().map(Text)
    }
}

unsafe extern "C" fn gather(threads: *mut c_void, thread: *const ffi::Thread) -> c_int {
    // SAFETY: threads() has passed its vector, and the library a thread that lasts for this call.
    let (threads, thread) = unsafe { (&mut *threads.cast::<Vec<Thread>>(), &*thread) };
    // SAFETY: so do the thread's strings.
    let copy = |text: *const c_char| unsafe { Text::from_c(text) }.map(|text| text.0.to_vec());
    threads.push(Thread {
        event: thread.event,
        state: char::from(thread.state.to_ne_bytes()[0]),
        task_id: thread.task_id,
        name: copy(thread.name).unwrap_or_default(),
        kind: copy(thread.kind).unwrap_or_default(),
        waiting: copy(thread.waiting),
    });
    0
}

impl Session {
    /// Takes the stack of every thread without stopping any, and lists the runtimes' tasks. `flags`
    /// are as for `stackd_get_stackid()`. It needs no bound program, but the privilege to load one.
    pub fn threads(&self, processes: Processes, flags: u64) -> Result<Vec<Thread>> {
        self.list_threads(processes, flags, false)
    }

    /// The same for a tool that measures waits. It asks no runtime, and a thread that is on a CPU
    /// has the id `-ESTALE`.
    pub fn waiting_threads(&self, processes: Processes, flags: u64) -> Result<Vec<Thread>> {
        self.list_threads(processes, flags, true)
    }

    fn list_threads(&self, of: Processes, flags: u64, only_waiting: bool) -> Result<Vec<Thread>> {
        let (pid, path) = match of {
            Processes::One(pid) | Processes::Family(pid) => (pid, None),
            Processes::Cgroup(path) => (0, Some(c_path(path)?)),
            Processes::All => (0, None),
        };
        let invalid = |_| Error::invalid(format!("{pid} is not a process id"));
        let options = ffi::ThreadOptions {
            sz: std::mem::size_of::<ffi::ThreadOptions>(),
            flags,
            cgroup: path.as_deref().map_or(std::ptr::null(), CStr::as_ptr),
            pid: pid.try_into().map_err(invalid)?,
            descendants: matches!(of, Processes::Family(_)),
            all: matches!(of, Processes::All),
            only_waiting,
            ask_runtimes: !only_waiting,
        };
        let mut threads: Vec<Thread> = Vec::new();
        let gathered = std::ptr::addr_of_mut!(threads).cast();
        // SAFETY: the session is open, and the options and the vector last for the call.
        check(unsafe { ffi::stackd_threads(self.raw.as_ptr(), &options, Some(gather), gathered) })?;
        Ok(threads)
    }
}
