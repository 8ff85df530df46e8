//! Which kernel computes a product, and in which pieces.

use ferrokern_gpu::matmul::Tiling;

/// Kernels that differ only in their tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Hopper,
    Half,
    Planes,
    Double,
    MmaHalf,
    MmaDouble,
    Tiled,
}

/// A kernel, and how it cuts a product into pieces.
pub struct Choice {
    pub family: Family,
    pub tile: [usize; 3],
    pub tiling: Tiling,
    /// The time that this is estimated to take.
    pub nanoseconds: f64,
}
