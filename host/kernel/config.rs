//! What a caller may choose about a launch.

use super::{Dim3, Order};

/// How to launch a kernel. What is left out is chosen.
///
/// ```
/// let config = ferrokern::LaunchConfig::new().grid((4, 2)).block(128).shared_bytes(1024);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct LaunchConfig {
    pub(super) grid: Option<Dim3>,
    pub(super) block: Option<Dim3>,
    pub(super) shared_bytes: usize,
    pub(super) order: Order,
}

impl LaunchConfig {
    /// Leaves everything to be chosen. The kernel then needs an `Output` or `Rows` to set its grid.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of blocks: a number, or a tuple with x first.
    pub fn grid(self, blocks: impl Into<Dim3>) -> Self {
        Self { grid: Some(blocks.into()), ..self }
    }

    /// Sets the number of threads in each block, in the same way.
    pub fn block(self, threads: impl Into<Dim3>) -> Self {
        Self { block: Some(threads.into()), ..self }
    }

    /// Sets the size of each block's dynamic shared memory.
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Sets the order in which `sim` runs threads and blocks. A kernel without races gives the same
    /// result in all.
    pub fn order(self, order: Order) -> Self {
        Self { order, ..self }
    }
}
