//! Compiles kernels while the program runs.

use ferrokern_abi::signature::Signature;
use ferrokern_builder::{Arch, DebugInfo, Jit, Library, Sources, Target};

use super::interrupt::interrupted;
use super::{GpuCode, Origin, Program};
use crate::base::{DeviceKind, Result, settings};
use crate::driver;

/// Does now what the first compile would otherwise do, and installs Rust with rustup if need be.
pub fn set_up() -> Result<()> {
    Ok(ferrokern_builder::set_up(interrupted)?)
}

/// The shared library of `sources` for `target`, which has at least these `kernels`.
pub fn compile(
    sources: &Sources,
    kernels: &[(usize, &Signature)],
    target: Target,
    library: Option<&'static Library>,
) -> Result<Vec<u8>> {
    let symbols: Vec<_> = kernels.iter().map(|(_, it)| it.symbol.as_str()).collect();
    Ok(Jit { only: Some(&symbols), ..jit(target, library)? }.compile(&mut sources.clone())?)
}

/// Compiles `sources` to a program for `arch` and later GPUs. A closure's kernels have a `library`.
///
/// Where there is a GPU, each instance's PTX waits for its first launch. Elsewhere few launches would
/// ask for it, so one module of each instance is generated now. That reports the errors, and as a rule
/// fills the cache for a GPU machine without Rust.
pub fn compile_program(
    mut sources: Sources,
    arch: Arch,
    library: Option<&'static Library>,
) -> Result<&'static Program> {
    let compiled = jit(Target::Gpu(arch), library)?.describe(&mut sources)?;
    // A closure's kernels may first be launched by the workers that stream a host array, each of which
    // would run the link step where Ctrl-C cannot stop it.
    if library.is_some() || settings::precompile()? {
        compiled.generate_all()?;
    } else if !expects_gpu() {
        compiled.generate_defaults()?;
    }
    Program::new(GpuCode::Compiled(compiled), Origin::Sources { sources, library })
}

/// Whether the default device is a GPU. A wrong answer only moves the work to another time.
fn expects_gpu() -> bool {
    match DeviceKind::configured() {
        Ok(Some(device)) => matches!(device, DeviceKind::Cuda(_)),
        // A mistake in `FERROKERN_DEVICE` is reported when a device is needed.
        Ok(None) | Err(_) => driver::seems_to_have_gpu(),
    }
}

fn jit(target: Target, library: Option<&'static Library>) -> Result<Jit<'static>> {
    // A closure has no file to point at, and its integers must wrap.
    let debug = if library.is_some() { DebugInfo::None } else { DebugInfo::configured()? };
    Ok(Jit { target, debug, library, only: None, interrupted })
}
