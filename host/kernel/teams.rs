//! Chooses how many threads share a row of `Rows`.

use ferrokern_abi::rows::{held_vectors, lanes};
use ferrokern_std::warp::WARP_SIZE;

use super::launch::LONG_ROW_THREADS;
use super::{Dim3, Kernel, LaunchConfig, Signature};
use crate::base::{Device, DeviceKind, Result};

/// A team reads at least this many consecutive vectors, which are whole sectors of memory.
const SMALLEST_TEAM: usize = 2;
/// The block in which teams of up to a warp work side by side.
const BLOCK_OF_TEAMS: usize = 128;
/// The most of a row that a thread takes, if it reads the row again for each pass.
const VECTORS_PER_THREAD: usize = 16;

/// How much of a row each thread handles if the block is not divided into teams. With less, reductions
/// take most of its time. With more, a row has left the cache by the time that it is read again.
const BYTES_PER_THREAD: usize = 128;

/// The length of a row.
#[derive(Clone, Copy)]
pub struct Width {
    pub len: usize,
    pub item_size: usize,
}

/// Whether nothing but its speed and its rounding tells a kernel how many threads share a row.
pub fn are_allowed(signature: &Signature, config: &LaunchConfig) -> bool {
    let has_own_block =
        config.block.or(signature.block).is_some() || signature.cluster_blocks.is_some();
    !(has_own_block || signature.reads_position || signature.cooperates)
}

/// A block whose x axis is a team. The team depends only on the row's width, so a row gives the same sums
/// however many others there are.
pub fn block_of_teams(kernel: Kernel, device: Device, width: Width) -> Result<Dim3> {
    let (lanes, held) = (lanes(width.item_size), held_vectors(width.item_size));
    let vectors = width.len.div_ceil(lanes).max(1);
    let holding = vectors.div_ceil(held).max(vectors.min(SMALLEST_TEAM));
    let (mut most, _) = kernel.limits(device, 1)?;
    if holding > most as usize && most >= LONG_ROW_THREADS {
        (most, _) = kernel.limits(device, LONG_ROW_THREADS.into())?;
    }
    let most = most_for(device.kind(), most, u32::MAX) as usize;
    let (warp, is_held) = (WARP_SIZE as usize, holding <= most && width.len.is_multiple_of(lanes));
    if holding <= warp || most < 2 * warp {
        let team = holding.next_power_of_two().min(warp).min(1 << most.ilog2());
        return Ok(Dim3::new(team as u32, (most.min(BLOCK_OF_TEAMS) / team) as u32, 1));
    }
    let threads = match is_held {
        true => holding.next_multiple_of(warp),
        false => (vectors / VECTORS_PER_THREAD).next_power_of_two().max(warp),
    };
    Ok((threads.min(most / warp * warp) as u32).into())
}

/// A block that shares one row.
pub fn whole_block(width: Width, most_threads: u32, kind: DeviceKind) -> Dim3 {
    let wanted = (width.len * width.item_size / BYTES_PER_THREAD).max(WARP_SIZE as usize);
    most_for(kind, most_threads, LONG_ROW_THREADS).min(1 << wanted.ilog2().min(10)).into()
}

fn most_for(kind: DeviceKind, allowed: u32, useful: u32) -> u32 {
    // On `cpu` a block's threads take turns, so more only add to the cost of each reduction.
    allowed.min(if kind == DeviceKind::Cpu { WARP_SIZE } else { useful })
}
