//! Takes the place of `jit.rs` without the feature `jit`, and refuses every closure.

use crate::base::{Error, Result};
use crate::kernel::launch::Program;

fn refusal() -> Error {
    Error::Invalid("closures need the feature `jit` of the crate ferrokern".into())
}

pub fn arity(_name: &str, _closure: &str) -> Result<usize> {
    Err(refusal())
}

pub fn compile(_files: Vec<(&str, String)>) -> Result<&'static Program> {
    Err(refusal())
}
