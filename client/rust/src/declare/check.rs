//! Spells Rust's declarations in C, and has the C compiler compare them with the headers.

use std::io::Write;
use std::mem::{align_of, size_of};
use std::os::raw::{c_char, c_void};
use std::process::{Command, Stdio};

pub trait CType {
    fn in_c() -> String;
}

c_type!((), "void");
c_type!(c_void, "void");
c_type!(bool, "bool");
c_type!(c_char, "char");
c_type!([c_char; 16], "char[16]");
c_type!(u16, "uint16_t");
c_type!(i32, "int32_t");
c_type!(u32, "uint32_t");
c_type!(i64, "int64_t");
c_type!(u64, "uint64_t");
c_type!(usize, "size_t");
c_type!(crate::ffi::Aligned, "bool");
c_type!(crate::ffi::Session, "struct stackd");

impl<T: CType> CType for *const T {
    fn in_c() -> String {
        format!("const typeof({}) *", T::in_c())
    }
}

impl<T: CType> CType for *mut T {
    fn in_c() -> String {
        format!("typeof({}) *", T::in_c())
    }
}

impl<A: CType, B: CType, R: CType> CType for Option<unsafe extern "C" fn(A, B) -> R> {
    fn in_c() -> String {
        format!("typeof({}) *", function::<R>(&[A::in_c(), B::in_c()]))
    }
}

pub fn function<Result: CType>(arguments: &[String]) -> String {
    match arguments {
        [] => format!("typeof({})(void)", Result::in_c()),
        _ => format!("typeof({})({})", Result::in_c(), arguments.join(", ")),
    }
}

pub fn has_type(expression: &str, expected: &str) -> String {
    format!("__builtin_types_compatible_p(typeof({expression}), {expected})")
}

pub fn field<Parent: CType, T: CType>(name: &str, offset: usize) -> String {
    let parent = Parent::in_c();
    let typed = has_type(&format!("(({parent} *)0)->{name}"), &T::in_c());
    format!("offsetof({parent}, {name}) == {offset} && {typed}")
}

fn same_size<T: CType>() -> String {
    let (name, size, alignment) = (T::in_c(), size_of::<T>(), align_of::<T>());
    format!("sizeof({name}) == {size} && _Alignof({name}) == {alignment}")
}

pub fn structure<T: CType>(fields: &[String]) {
    all_hold(&[fields, &[same_size::<T>()]].concat());
}

/// The compiler objects to a switch that leaves a constant out.
pub fn enumeration<T: CType>(constants: &[(&str, u32)]) {
    let mut code = assertion(&same_size::<T>());
    code += &format!("void every({} value) {{ switch (value) {{\n", T::in_c());
    for (name, value) in constants {
        code += &format!("case {name}:; {}", assertion(&format!("{name} == {value}")));
    }
    compile(&(code + "}}\n"));
}

pub fn all_hold(conditions: &[String]) {
    compile(&conditions.iter().map(|c| assertion(c)).collect::<String>());
}

fn assertion(condition: &str) -> String {
    format!("_Static_assert({condition}, \"{condition}\");\n")
}

fn compile(code: &str) {
    let mut compiler = Command::new("cc")
        .arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../../include"))
        .args(["-include", "stackd/stackd.h", "-Werror=switch"])
        .args(["-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let input = compiler.stdin.as_mut().unwrap();
    input.write_all(code.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "the header differs:\n{errors}");
}

#[test]
#[should_panic(expected = "offsetof(struct stackd_event, tid) == 4")]
fn wrong_offset_is_found() {
    all_hold(&[field::<crate::Event, u32>("tid", 4)]);
}

#[test]
#[should_panic(expected = "->tid), int32_t)")]
fn wrong_type_is_found() {
    all_hold(&[field::<crate::Event, i32>("tid", 8)]);
}

#[test]
#[should_panic(expected = "STACKD_LOST_EVENTS")]
fn missing_constant_is_found() {
    enumeration::<crate::LossKind>(&[("STACKD_LOST_STACKS", 1)]);
}
