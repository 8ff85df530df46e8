//! Compiles kernels while the program runs.

use ferrokern_builder::{DebugInfo, Jit, Library, Sources, Target};

use super::interrupt::interrupted;
use crate::base::Result;

/// Does now what the first compile would otherwise do, and installs Rust with rustup if need be.
pub fn set_up() -> Result<()> {
    Ok(ferrokern_builder::set_up(interrupted)?)
}

pub fn compile(
    sources: &mut Sources,
    target: Target,
    library: Option<&'static Library>,
) -> Result<Vec<u8>> {
    // A closure has no file to point at, and its integers must wrap.
    let debug = if library.is_some() { DebugInfo::None } else { DebugInfo::configured()? };
    Ok(Jit { target, debug, library, interrupted }.compile(sources)?)
}
