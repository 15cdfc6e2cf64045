//! Whole, named stacks for eBPF tools: a safe wrapper of libstackd, for any loader.
//!
//! The BPF program gets an id for each stack through `<stackd/stackd.bpf.h>`. Its process binds the
//! loaded program to a [`Session`] before attaching it, and later turns ids into [`Stack`]s.
//!
//! ```no_run
//! # use std::{os::unix::io::BorrowedFd, time::Duration};
//! # fn tool(program: BorrowedFd, pid: u32, id: i32) -> stackd::Result<()> {
//! let session = stackd::Options::new().lines(true).connect()?;
//! session.bind(program)?;
//! session.watch_pid(pid)?;
//!
//! // Attach the program, and read an id from its map.
//! let stack = session.lookup(id, Duration::from_secs(10))?;
//! for frame in stack.frames() {
//!     println!("{frame}");
//! }
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]
#![warn(clippy::undocumented_unsafe_blocks)]

#[macro_use]
mod declare;

mod counters;
mod error;
mod ffi;
mod kinds;
mod options;
mod record;
mod session;
mod stack;
mod text;
mod threads;
mod word;

pub use counters::Counters;
pub use error::{Error, Result};
pub use kinds::{End, FrameKind, LossCause, LossKind};
pub use options::Options;
pub use record::{Event, Loss, Record};
pub use session::Session;
pub use stack::{Frame, Stack};
pub use text::Text;
pub use threads::{Processes, Thread};
pub use word::{Span, Word};
