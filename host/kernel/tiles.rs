//! The launch of a kernel that uses tiles.

use super::launch::Launch;
use super::pipeline::Rings;
use super::{Dim3, Kernel, LaunchConfig, Order};
use crate::base::{Device, DeviceKind, Error, Result};

/// The block and the dynamic shared memory. `block` is that of the signature.
pub fn block_and_memory(
    kernel: Kernel,
    device: Device,
    config: &LaunchConfig,
    block: Dim3,
) -> Result<(Dim3, usize)> {
    let refuse = |why: String| Err(Error::Invalid(kernel.says(why)));
    if config.shared_bytes.is_some() {
        return refuse(
            "its tiles settle its shared memory, so leave `shared_bytes` out of the call".into(),
        );
    }
    let is_cpu = device.kind() == DeviceKind::Cpu;
    if kernel.signature().pipelined_rows.is_some() {
        return Ok((if is_cpu { 1.into() } else { block }, Rings::of(kernel, device)?.bytes));
    }
    let most = kernel.limits(device, block.volume())?.1 as usize;
    // Only the PTX knows the size. Generating it also applies the rules that keep tiles apart on the CPU.
    let bytes = kernel.tile_bytes()?;
    if bytes > most {
        return refuse(format!(
            "its tiles need {bytes} bytes of shared memory, but on {device} a block can have at most {most}"
        ));
    }
    let is_alone = is_cpu && kernel.signature().runs_as_loops;
    Ok((if is_alone { 1.into() } else { block }, bytes))
}

/// The grid of a kernel that has only `tile::origins` to share out its work: as many blocks as run at one time. Each then has the most
/// tiles to work on before it merges its results with the others'.
pub fn resident_grid(
    kernel: Kernel,
    device: Device,
    block: Dim3,
    shared_bytes: usize,
) -> Result<Dim3> {
    let launch = Launch { kernel, grid: 1.into(), block, shared_bytes, order: Order::default() };
    // SAFETY: no arguments are given.
    let each = device.gpu().map(|_| unsafe { launch.footprint(device, None) }).transpose()?;
    Ok((device.multiprocessors() * each.map_or(1, |(_, it)| it.blocks.max(1))).into())
}
