//! LLVM's objects, with methods.
//!
//! These are handles, not owners with lifetimes. Their users must not touch a value after erasing
//! it, and must call a method only on the sort of value that it names. A slip crashes this
//! program, which the builder reports; it cannot harm the program that asked for the build.

use std::ffi::{CStr, CString};
use std::ptr::null;

use ffi::*;

/// Calls LLVM.
macro_rules! llvm {
    ($call:expr) => {{
        // SAFETY: handles come from LLVM and are used as the module's header says, and strings
        // outlive the call.
        unsafe { $call }
    }};
}

mod atomic;
mod block;
mod builder;
mod bytes;
mod ffi;
mod float;
mod flow;
mod formula;
mod global;
mod inspect;
mod integer;
mod lazy;
mod location;
mod loops;
mod memory;
mod module;
mod uses;
mod value;

pub use builder::Builder;
pub use float::FastMath;
pub use integer::Comparison;
pub use location::Location;
pub use module::{Machine, Module};
pub use value::{Type, Value};

const UNNAMED: Text = c"".as_ptr();

/// The linkage of what only its own module can see.
const INTERNAL: i32 = 8;

/// The calling convention of a kernel.
const PTX_KERNEL: u32 = 71;

/// The attribute index of a function or call itself. Parameters count from one.
pub const FUNCTION: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Generic = 0,
    Global = 1,
    Shared = 3,
    Constant = 4,
}

#[derive(PartialEq)]
pub struct Opcode(i32);

impl Opcode {
    pub const ADD: Self = Self(8);
    pub const SUB: Self = Self(10);
    pub const FREM: Self = Self(19);
    pub const OR: Self = Self(24);
    pub const XOR: Self = Self(25);
    pub const ALLOCA: Self = Self(26);
    pub const LOAD: Self = Self(27);
    pub const TRUNCATE: Self = Self(30);
    pub const SIGN_EXTEND: Self = Self(32);
    pub const INT_TO_POINTER: Self = Self(40);
    pub const CALL: Self = Self(45);
    pub const EXTRACT_VALUE: Self = Self(53);
    pub const INSERT_VALUE: Self = Self(54);
    pub const ATOMIC_RMW: Self = Self(57);
    pub const FREEZE: Self = Self(68);
}

#[derive(PartialEq)]
pub struct Ordering(i32);

impl Ordering {
    pub const NOT_ATOMIC: Self = Self(0);
    pub const RELAXED: Self = Self(2);
    pub const ACQUIRE: Self = Self(4);
    pub const RELEASE: Self = Self(5);
    pub const ACQ_REL: Self = Self(6);
    pub const SEQ_CST: Self = Self(7);
}

pub fn initialise(options: &[&CStr]) {
    llvm!(LLVMInitializeNVPTXTargetInfo());
    llvm!(LLVMInitializeNVPTXTarget());
    llvm!(LLVMInitializeNVPTXTargetMC());
    llvm!(LLVMInitializeNVPTXAsmPrinter());
    set_options(options);
}

/// The options hold for the whole process. Each may be given once, while no other thread uses LLVM.
pub fn set_options(options: &[&CStr]) {
    let words: Vec<_> = [c"link"].iter().chain(options).map(|word| word.as_ptr()).collect();
    llvm!(LLVMParseCommandLineOptions(words.len() as i32, words.as_ptr(), null()));
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("names hold no NUL")
}

fn owned(text: Text) -> String {
    if text.is_null() {
        String::new()
    } else {
        llvm!(CStr::from_ptr(text)).to_string_lossy().into()
    }
}

fn owned_bytes(data: Text, len: usize) -> String {
    if data.is_null() {
        return String::new();
    }
    String::from_utf8_lossy(llvm!(std::slice::from_raw_parts(data.cast(), len))).into()
}

/// A list as it is now, so that its items can be erased along the way.
fn list(first: Ref, next: unsafe extern "C" fn(Ref) -> Ref) -> std::vec::IntoIter<Value> {
    let items = std::iter::successors(Value::new(first), |item| Value::new(llvm!(next(item.0))));
    items.collect::<Vec<_>>().into_iter()
}
