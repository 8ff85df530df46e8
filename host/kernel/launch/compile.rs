//! Compiles kernels while the program runs.

use ferrokern_builder::{DebugInfo, Jit, Library, Sources, Target};
use once_cell::race::OnceBox;

use crate::base::Result;

static INTERRUPTED: OnceBox<fn() -> bool> = OnceBox::new();

/// Has `interrupted` asked several times a second while a compiler runs, or a kernel on the CPU. If
/// it says yes, that is stopped and the call fails with [`Interrupted`](crate::Error::Interrupted).
/// Only the first such function counts.
pub fn on_interrupt(interrupted: fn() -> bool) {
    let _ = INTERRUPTED.set(Box::new(interrupted));
}

pub(super) fn interrupted() -> bool {
    INTERRUPTED.get().is_some_and(|interrupted| interrupted())
}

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
