//! Chooses how many threads share a row of `Rows`.

use ferrokern_abi::rows::{held_vectors, lanes};
use ferrokern_std::warp::WARP_SIZE;

use super::launch::LONG_ROW_THREADS;
use super::{Dim3, Kernel, LaunchConfig, Signature};
use crate::base::{Device, DeviceKind, Result};

/// A team for a row of this many vectors has at least so many threads. With fewer, one access of a warp would
/// touch too many sectors and lines of memory.
const SMALLEST_TEAMS: [(usize, usize); 2] = [(7, 4), (2, 2)];
/// The block in which teams of up to a warp work side by side.
const BLOCK_OF_TEAMS: usize = 128;
/// The vectors that a thread takes at most, where a larger team is possible. With many more, a thread's
/// registers cost occupancy. With fewer, its set-up and its reductions take most of its time, and those of a
/// team of several warps cost more.
const VECTORS_IN_A_WARP: usize = 4;
const VECTORS_IN_A_BLOCK: usize = 7;

/// A kernel's variant for a launch takes far fewer registers than the kernel as a whole. If even the whole
/// allows a block of this size, the variant can do with those of the largest block.
const LEAST_TO_ALLOW_ANY_TEAM: u32 = 384;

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
/// however many others there are. It is a power of two, which keeps the kernel's variants few.
pub fn block_of_teams(kernel: Kernel, device: Device, width: Width) -> Result<Dim3> {
    let (lanes, held) = (lanes(width.item_size), held_vectors(width.item_size));
    let vectors = (width.len / lanes).max(1);
    let warp = WARP_SIZE as usize;
    let smallest = SMALLEST_TEAMS.iter().find(|it| vectors >= it.0).map_or(1, |it| it.1);
    let with = |each: usize| vectors.div_ceil(each.min(held)).next_power_of_two();
    let wanted = match (with(VECTORS_IN_A_WARP), with(VECTORS_IN_A_BLOCK)) {
        // On `cpu`, each further thread only adds to the cost of the reductions.
        _ if device.kind() == DeviceKind::Cpu => with(held),
        (team, _) if team <= warp => team.max(smallest),
        (_, team) if team <= LONG_ROW_THREADS as usize => team,
        _ => with(held),
    };
    let (mut most, _) = kernel.limits(device, 1)?;
    if most >= LEAST_TO_ALLOW_ANY_TEAM {
        (most, _) = kernel.limits(device, wanted as u64)?;
    }
    let most = most_for(device.kind(), most, u32::MAX) as usize;
    let team = wanted.min(1 << most.ilog2());
    let side_by_side = if team > warp { 1 } else { most.min(BLOCK_OF_TEAMS) / team };
    Ok(Dim3::new(team as u32, side_by_side as u32, 1))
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
