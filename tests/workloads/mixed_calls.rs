//! Reaches leaf() in six ways that are typical of Rust, some of them through std and libc.

use std::fmt;

extern "C" {
    fn relay(callback: extern "C" fn(), size: i32);
}

fn keep_frame() {
    unsafe { std::arch::asm!("nop") }
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn leaf() {
    keep_frame();
}

struct Probe;

impl fmt::Display for Probe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        leaf();
        formatter.write_str("probe")
    }
}

impl Drop for Probe {
    #[inline(never)]
    fn drop(&mut self) {
        leaf();
        keep_frame();
    }
}

#[inline(never)]
fn invoke<F: Fn()>(function: F) {
    function();
    keep_frame();
}

fn main() {
    invoke(|| leaf());
    invoke(|| unsafe { relay(leaf, 100) });
    println!("{}", Probe);
    std::sync::Once::new().call_once(|| invoke(|| leaf()));
    std::thread::spawn(|| invoke(|| leaf())).join().unwrap();
}
