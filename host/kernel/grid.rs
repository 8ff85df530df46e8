//! Settles and checks a launch's grid, block and dynamic shared memory.

use std::fmt::Display;

use super::default_grid::{Extent, LARGEST_GRID};
use super::{Dim3, Kernel, LaunchConfig, tiles};
use crate::base::{Device, Error, Result};

/// CUDA's limit on a block, which is the same on every GPU so far.
const LARGEST_BLOCK: Dim3 = Dim3::new(1024, 1024, 64);

fn fits(extent: Dim3, largest: Dim3) -> bool {
    [(extent.x, largest.x), (extent.y, largest.y), (extent.z, largest.z)]
        .iter()
        .all(|&(len, most)| (1..=most).contains(&len))
}

/// The value of `option`. Where the signature states one, a caller may only repeat it.
fn agreed<T: Copy + PartialEq + Display>(
    kernel: Kernel,
    option: &str,
    stated: Option<T>,
    given: Option<T>,
) -> Result<Option<T>> {
    match (stated, given) {
        (Some(stated), Some(given)) if stated != given => {
            Err(Error::Invalid(kernel.says(format_args!(
                "`{option}` is {given}, but `#[kernel]` states {stated}; leave it out of the call"
            ))))
        }
        _ => Ok(stated.or(given)),
    }
}

impl LaunchConfig {
    /// Returns the grid, the block and the bytes of dynamic shared memory. `output` is the size of
    /// the kernel's first output.
    pub(super) fn resolve(
        &self,
        kernel: Kernel,
        device: Device,
        output: Option<Extent>,
    ) -> Result<(Dim3, Dim3, usize)> {
        let refuse = |why: String| Err(Error::Invalid(kernel.says(why)));
        let signature = kernel.signature();
        let (block, shared_bytes) = self.resolve_block(kernel, device, output)?;
        let cluster = signature.cluster_blocks.unwrap_or(1);
        let grid = match (self.grid, output) {
            (Some(grid), _) => grid,
            (None, Some(output)) => self.default_grid(kernel, device, output, block)?,
            (None, None) if signature.shares_origins && !signature.reads_position => {
                tiles::resident_grid(kernel, device, block, shared_bytes)?
            }
            (None, None) => {
                return refuse(
                    "it has no output that sets the grid, and does not leave its indices to `grid_stride` or `tile::origins` alone, so `grid` must be given".into(),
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
        Ok((grid, block, shared_bytes))
    }

    /// The part of [`resolve`](Self::resolve) that needs no grid.
    pub(super) fn resolve_block(
        &self,
        kernel: Kernel,
        device: Device,
        output: Option<Extent>,
    ) -> Result<(Dim3, usize)> {
        let refuse = |why: String| Err(Error::Invalid(kernel.says(why)));
        let signature = kernel.signature();
        let block = agreed(kernel, "block", signature.block, self.block)?;
        if let Some(block) =
            block.filter(|_| signature.is_tiled || signature.pipelined_rows.is_some())
        {
            return tiles::block_and_memory(kernel, device, self, block);
        }
        let shared_bytes =
            agreed(kernel, "shared_bytes", signature.shared_bytes, self.shared_bytes)?.unwrap_or(0);
        let block = block.map_or_else(|| self.default_block(kernel, device, output), Ok)?;
        let (most_threads, most_shared) = kernel.limits(device, block.volume())?;
        if !fits(block, LARGEST_BLOCK) || block.volume() > most_threads.into() {
            return refuse(format!(
                "`block` is {block}, but on {device} it must have from 1 to {most_threads} threads, \
                 and be within {LARGEST_BLOCK}"
            ));
        }
        if shared_bytes > most_shared as usize {
            return refuse(format!(
                "`shared_bytes` is {shared_bytes}, but on {device} it can be at most {most_shared}"
            ));
        }
        Ok((block, shared_bytes))
    }
}
