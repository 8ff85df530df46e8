//! Reads the fragments of Rust that users pass as strings.

mod closure;
mod signatures;

pub use closure::closure_arity;
pub use signatures::foreign_header;
