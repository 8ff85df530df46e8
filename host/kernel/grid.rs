//! Chooses and checks a launch's grid and block.

use super::{Dim3, Kernel, Order};
use crate::launch::MAX_BLOCKS;
use crate::{Device, DeviceKind, Error, Result};

/// The same on every GPU so far.
const LARGEST_BLOCK: Dim3 = Dim3::new(1024, 1024, 64);
const LARGEST_GRID: Dim3 = Dim3::new(MAX_BLOCKS as u32, 65535, 65535);

const USUAL_THREADS: u32 = 256;
/// Several rounds of blocks even out uneven work. More only repeat each thread's set-up.
const BLOCKS_PER_MULTIPROCESSOR: u64 = 64;
/// On `cpu`, starting a thread costs as much as many elements.
const ELEMENTS_PER_CPU_THREAD: u64 = 32;

/// How to launch a kernel. What is left out is chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Configuration {
    /// The number of blocks. It may be left out if the kernel has an `Output`.
    pub grid: Option<Dim3>,
    /// The number of threads in each.
    pub block: Option<Dim3>,
    /// The size of each block's dynamic shared memory.
    pub shared_bytes: usize,
    /// The order of threads and blocks on `sim`.
    pub order: Order,
}

fn fits(extent: Dim3, largest: Dim3) -> bool {
    [(extent.x, largest.x), (extent.y, largest.y), (extent.z, largest.z)]
        .iter()
        .all(|&(len, most)| (1..=most).contains(&len))
}

impl Configuration {
    /// The grid and the block. `output` is the length of the kernel's first `Output`.
    pub(super) fn resolve(
        &self,
        kernel: Kernel,
        device: Device,
        output: Option<usize>,
    ) -> Result<(Dim3, Dim3)> {
        let refuse = |why: String| Err(Error::Invalid(kernel.says(why)));
        let (most_threads, most_shared) = kernel.0.limits(device)?;
        let block = self.block.unwrap_or(USUAL_THREADS.min(most_threads).into());
        if !fits(block, LARGEST_BLOCK) || block.volume() > most_threads.into() {
            return refuse(format!(
                "`block` is {block}, but on {device} it must have from 1 to {most_threads} threads, \
                 and be within {LARGEST_BLOCK}"
            ));
        }
        if self.shared_bytes > most_shared as usize {
            return refuse(format!(
                "`shared_bytes` is {}, but on {device} it can be at most {most_shared}",
                self.shared_bytes
            ));
        }
        let cluster = kernel.signature().cluster_blocks.unwrap_or(1);
        let grid = match (self.grid, output) {
            (Some(grid), _) => grid,

            (None, Some(len)) => blocks_for(len.max(1) as u64, block.volume(), device)
                .next_multiple_of(cluster)
                .into(),
            (None, None) => {
                return refuse(
                    "it has no `Output` to set the grid, so `grid` must be given".into(),
                );
            }
        };
        // Threads are numbered in 63 bits.
        let is_countable =
            || grid.volume().checked_mul(block.volume()).is_some_and(|threads| threads < 1 << 63);
        if !fits(grid, LARGEST_GRID) || !is_countable() {
            return refuse(format!(
                "`grid` is {grid}, but it must be from (1, 1, 1) to {LARGEST_GRID}, with under 2^63 threads"
            ));
        }
        if !grid.x.is_multiple_of(cluster) {
            return refuse(format!(
                "`grid` is {grid}, but its x must be a multiple of the {cluster} blocks of a cluster"
            ));
        }
        Ok((grid, block))
    }
}

fn blocks_for(elements: u64, threads: u64, device: Device) -> u32 {
    let blocks = match device.kind() {
        // With an odd count, a thread's elements do not all fall in one set of the cache.
        DeviceKind::Cpu => elements.div_ceil(threads * ELEMENTS_PER_CPU_THREAD) | 1,
        _ => elements
            .div_ceil(threads)
            .min(u64::from(device.multiprocessors()) * BLOCKS_PER_MULTIPROCESSOR),
    };
    blocks.min(MAX_BLOCKS / 2) as u32
}
