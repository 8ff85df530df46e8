//! The launch of a kernel that uses tiles.

use super::launch::{Launch, MAX_BLOCKS};
use super::{Dim3, Kernel, LaunchConfig, Order};
use crate::base::{Device, DeviceKind, Error, Result};

/// On `cpu`, starting a block costs as much as a small tile. So many blocks still keep every core busy.
const MOST_BLOCKS_ON_CPU: usize = 256;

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
    let most = kernel.limits(device, block.volume())?.1 as usize;
    // Only the PTX knows the size. On the CPU, the kernel checks it as it goes.
    let bytes = if device.gpu().is_some() { kernel.tile_bytes()? } else { most };
    if bytes > most {
        return refuse(format!(
            "its tiles need {bytes} bytes of shared memory, but on {device} a block can have at most {most}"
        ));
    }
    let is_alone = device.kind() == DeviceKind::Cpu && kernel.signature().runs_as_loops;
    Ok((if is_alone { 1.into() } else { block }, bytes))
}

/// The grid for an output of `count` tiles.
pub fn grid_for(count: usize, device: Device) -> u32 {
    let most =
        if device.kind() == DeviceKind::Cpu { MOST_BLOCKS_ON_CPU } else { MAX_BLOCKS as usize / 2 };
    count.clamp(1, most) as u32
}

/// The grid of a kernel without such an output: as many blocks as run at one time. Each then has the most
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
