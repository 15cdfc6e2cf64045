//! The enumerations of `stack.h`, which also says what each value means.

use std::fmt;

use crate::{ffi, Text};

c_enum! {
    /// How a walk ended. It is displayed as stackctl prints it.
    pub struct End = stackd_end, "STACKD_END_" {
        COMPLETE = 0,
        MAX_DEPTH = 1,
        NO_UNWIND_INFO = 2,
        NO_MAPPING = 3,
        STACK_UNREADABLE = 4,
        BAD_FRAME = 5,
        SNAPSHOT_TRUNCATED = 6,
        FILE_UNAVAILABLE = 7,
        BAD_FILE = 8,
        OVER_BUDGET = 9,
        PROCESS_UNKNOWN = 10,
        UNSUPPORTED_ABI = 11,
        EXCLUDED = 12,
        IN_PROBE = 13,
        RUNTIME_NOT_READY = 14,
        RUNTIME_UNSUPPORTED = 15,
        RUNTIME_UNREADABLE = 16,
    }
}

c_enum! {
    /// What a frame belongs to. A `GAP` is no call, but stands for frames that are missing.
    pub struct FrameKind = stackd_frame_kind, "STACKD_FRAME_" {
        KERNEL = 0,
        NATIVE = 1,
        GO = 2,
        PYTHON = 3,
        JAVA = 4,
        JS = 5,
        RUBY = 6,
        PHP = 7,
        PERL = 8,
        DOTNET = 9,
        JIT = 10,
        GAP = 11,
        BEAM = 12,
        LUA = 13,
    }
}

c_enum! {
    /// Why something will never arrive.
    pub struct LossCause = stackd_loss_cause, "STACKD_LOSS_" {
        CLIENT_SLOW = 1,
        DAEMON_MEMORY = 2,
        DAEMON_GONE = 3,
        TIMED_OUT = 4,
    }
}

c_enum! {
    /// What was lost.
    pub struct LossKind = stackd_loss_kind, "STACKD_LOST_" {
        STACKS = 1,
        EVENTS = 2,
    }
}

macro_rules! display_with {
    ($type:ty, $name_of:path) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                // SAFETY: the library has a static name for any value.
                let name = unsafe { Text::from_c($name_of(*self)) };
                name.unwrap_or_default().fmt(f)
            }
        }
    };
}

display_with!(End, ffi::stackd_end_name);
display_with!(FrameKind, ffi::stackd_frame_kind_name);
display_with!(LossCause, ffi::stackd_loss_cause_name);
