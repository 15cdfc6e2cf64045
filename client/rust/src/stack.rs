use std::fmt;
use std::os::raw::c_char;
use std::ptr::NonNull;

use crate::{ffi, End, FrameKind, Text};

/// A resolved stack. Clones share it, and it may outlive its id and its session.
pub struct Stack(pub(crate) NonNull<ffi::Stack>);

// SAFETY: a stack never changes, and its count of references is atomic.
unsafe impl Send for Stack {}
// SAFETY: as above.
unsafe impl Sync for Stack {}

impl Stack {
    /// Takes a reference of its own.
    ///
    /// # Safety
    ///
    /// `stack` is a live stack of the library's.
    pub(crate) unsafe fn share(stack: *const ffi::Stack) -> Self {
        // SAFETY: the function returns its argument.
        Self(unsafe { NonNull::new_unchecked(ffi::stackd_stack_get(stack) as *mut _) })
    }

    fn header(&self) -> &ffi::Stack {
        // SAFETY: `self` holds a reference.
        unsafe { self.0.as_ref() }
    }

    /// The id that the BPF program got.
    pub fn id(&self) -> i32 {
        self.header().id
    }

    /// This is equal for equal stacks, which may have several ids. Merge counts by it.
    pub fn canonical_id(&self) -> i32 {
        self.header().canonical_id
    }

    /// Unless this is [`End::COMPLETE`], frames are missing.
    pub fn end(&self) -> End {
        self.header().end
    }

    /// The frames, leaf first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &Frame> + ExactSizeIterator + Clone {
        // SAFETY: the index is in range, and the frame is part of the stack.
        let frame = |index| unsafe { &*ffi::stackd_stack_frame(self.0.as_ptr(), index) };
        (0..self.header().frame_count).map(frame)
    }

    /// The keys and values that the traced program had set, if the call had `STACKD_F_LABELS`.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = (Text<'_>, Text<'_>)> + Clone {
        (0..self.header().label_count).map(|index| {
            // SAFETY: the index is in range, and the label and its strings are part of the stack.
            let (key, value) = unsafe {
                let label = &*ffi::stackd_stack_label(self.0.as_ptr(), index);
                (Text::from_c(label.key), Text::from_c(label.value))
            };
            (key.unwrap_or_default(), value.unwrap_or_default())
        })
    }

    /// Whether a label was left out or shortened.
    pub fn labels_cut(&self) -> bool {
        self.header().labels_cut
    }
}

impl Clone for Stack {
    fn clone(&self) -> Self {
        // SAFETY: `self` holds a reference.
        unsafe { Self::share(self.0.as_ptr()) }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `self` holds.
        unsafe { ffi::stackd_stack_put(self.0.as_ptr()) }
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stack")
            .field("id", &self.id())
            .field("canonical_id", &self.canonical_id())
            .field("end", &self.end())
            .field("frames", &self.frames().collect::<Vec<_>>())
            .field("labels", &self.labels().collect::<Vec<_>>())
            .finish()
    }
}

c_struct! {
    /// A frame, borrowed from its [`Stack`].
    ///
    /// It is displayed as its function or `[unknown]`, followed by ` [guessed]` if it is.
    pub struct Frame = stackd_frame {
        /// The kernel, native code or a runtime.
        pub kind: FrameKind,
        /// It was inlined into the next frame, with which it shares `ip`.
        pub inlined: bool,
        /// It was found by frame pointer without CFI, or is an inlined call that is not certain.
        pub guessed: bool,
        /// The index of the word of `stackd_get_stack()` that stands for it.
        pub word: u16,
        /// In [`file`](Self::file), or 0 if unknown.
        pub line: u32,
        /// The run-time address, which is a return address in all frames but the leaf.
        pub ip: u64,
        /// The same as an ELF virtual address in [`module`](Self::module).
        pub address: u64,
        /// From the start of [`function`](Self::function).
        pub offset: u64,
        function: *const c_char,
        module: *const c_char,
        build_id: *const c_char,
        file: *const c_char,
    }
}

// SAFETY: a frame and its strings never change.
unsafe impl Sync for Frame {}

impl Frame {
    fn text(&self, string: *const c_char) -> Option<Text<'_>> {
        // SAFETY: a frame is only ever borrowed from the stack that holds its strings.
        unsafe { Text::from_c(string) }
    }

    /// The function's name, demangled.
    pub fn function(&self) -> Option<Text<'_>> {
        self.text(self.function)
    }

    /// The path of the mapped file.
    pub fn module(&self) -> Option<Text<'_>> {
        self.text(self.module)
    }

    /// The module's build id, in hexadecimal.
    pub fn build_id(&self) -> Option<Text<'_>> {
        self.text(self.build_id)
    }

    /// The source file. A native frame has it with [`Options::lines`](crate::Options::lines).
    pub fn file(&self) -> Option<Text<'_>> {
        self.text(self.file)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let function = self.function().unwrap_or(Text(b"[unknown]"));
        let mark = if self.guessed { " [guessed]" } else { "" };
        f.pad(&format!("{function}{mark}"))
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Frame")
            .field("kind", &self.kind)
            .field("function", &self.function())
            .field("module", &self.module())
            .field("address", &format_args!("{:#x}", self.address))
            .finish_non_exhaustive()
    }
}
