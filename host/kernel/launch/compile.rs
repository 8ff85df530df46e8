//! Compiles kernels while the program runs.

use ferrokern_builder::{Arch, DebugInfo, Jit, Library, Sources, Target};

use super::interrupt::interrupted;
use super::{GpuCode, Origin, Program};
use crate::base::{DeviceKind, Result};
use crate::driver;

/// Does now what the first compile would otherwise do, and installs Rust with rustup if need be.
pub fn set_up() -> Result<()> {
    Ok(ferrokern_builder::set_up(interrupted)?)
}

/// Rust code to compile.
#[derive(PartialEq)]
pub struct Input {
    pub sources: Sources,
    /// The built-in engines, if the sources are a closure's kernels.
    pub library: Option<&'static Library>,
}

impl Input {
    /// Compiles it to a program for `arch` and later GPUs.
    ///
    /// Where there is a GPU, each instance's PTX waits for its first launch. Elsewhere no launch would
    /// ever ask for it, so all of it is generated now: that reports every error, and fills the cache
    /// for a GPU machine without Rust.
    pub fn into_program(mut self, arch: Arch) -> Result<&'static Program> {
        let compiled = self.jit(Target::Gpu(arch))?.describe(&mut self.sources)?;
        if !expects_gpu() {
            compiled.generate_all()?;
        }
        Program::new(GpuCode::Compiled(compiled), Origin::Sources(self))
    }

    /// Compiles it to a shared library for the CPU, with overflow checks if it is `checked`.
    pub(super) fn compile_for_cpu(&self, checked: bool) -> Result<Vec<u8>> {
        Ok(self.jit(Target::Cpu { checked })?.compile(&mut self.sources.clone())?)
    }

    fn jit(&self, target: Target) -> Result<Jit> {
        // A closure has no file to point at, and its integers must wrap.
        let debug = if self.library.is_some() { DebugInfo::None } else { DebugInfo::configured()? };
        Ok(Jit { target, debug, library: self.library, interrupted })
    }
}

/// Whether the default device is a GPU. A wrong answer only moves the work to another time.
fn expects_gpu() -> bool {
    match DeviceKind::configured() {
        Ok(Some(device)) => matches!(device, DeviceKind::Cuda(_)),
        // A mistake in `FERROKERN_DEVICE` is reported when a device is needed.
        Ok(None) | Err(_) => driver::seems_to_have_gpu(),
    }
}
