//! The sizes of a piece, and of the shared memory that it passes through.

use ferrokern_std::hopper::wgmma::Accumulator;

use super::{CONSUMERS, LINE, SLAB, SLAB_BYTES, epilogue, ring};

/// The sizes that a kernel is built for.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Columns of the result.
    pub n: u32,
    /// Blocks per cluster.
    pub cluster: u32,
    pub(super) stages: u32,
    /// The matrices that make up one operand. A step of K takes a stage for each.
    pub(super) planes: u32,
    /// The bytes in an element of those.
    pub(super) element: u32,
}

impl Tile {
    /// The rows of the result that a cluster computes.
    pub const fn m(self) -> u32 {
        self.cluster * CONSUMERS * SLAB
    }

    /// The length of a step of K.
    pub const fn step(self) -> u32 {
        LINE / self.element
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
}

/// A shape whose operands are 16-bit floats.
pub trait WgmmaShape: Shape {
    /// A consumer thread's sums.
    type Sums: Accumulator + AsRef<[f32]> + AsMut<[f32]>;
    /// All of them zero.
    const ZERO: Self::Sums;
}

macro_rules! wgmma_shapes {
    (
        planes: $planes:expr,
        $(#[doc = $doc:literal] $name:ident { n: $n:literal, cluster: $cluster:literal, stages: $stages:literal })*
    ) => {$(
        #[doc = $doc]
        pub struct $name;

        impl Shape for $name {
            const TILE: super::Tile =
                super::Tile { n: $n, cluster: $cluster, stages: $stages, planes: $planes, element: 2 };
        }

        impl WgmmaShape for $name {
            type Sums = [f32; $n / 2];
            const ZERO: Self::Sums = [0.0; $n / 2];
        }
    )*};
}
