//! The sizes of a piece, and of the shared memory that it passes through.

use ferrokern_std::hopper::wgmma::Accumulator;

use super::{CONSUMERS, SLAB, SLAB_BYTES, epilogue, ring};

/// The sizes that a kernel is built for.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Columns of the result.
    pub n: u32,
    /// Blocks per cluster.
    pub cluster: u32,
    pub(super) stages: u32,
}

impl Tile {
    /// The rows of the result that a cluster computes.
    pub const fn m(self) -> u32 {
        self.cluster * CONSUMERS * SLAB
    }

    /// The dynamic shared memory that a block needs.
    pub const fn shared_bytes(self) -> u32 {
        self.stages * self.stage_bytes() + epilogue::SHARED_BYTES + ring::barrier_bytes(self)
    }

    pub(super) const fn stage_bytes(self) -> u32 {
        (CONSUMERS + self.n / SLAB) * SLAB_BYTES
    }
}

/// A [`Tile`] as a type.
pub trait Shape {
    /// Its sizes.
    const TILE: Tile;
    /// A consumer thread's sums.
    type Sums: Accumulator + AsRef<[f32]> + AsMut<[f32]>;
    /// All of them zero.
    const ZERO: Self::Sums;
}
