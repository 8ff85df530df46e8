//! What the device library, the link step and the host agree on about kernels that use tiles.

/// The block of every such kernel. Its threads lie along x.
pub const THREADS: u32 = 256;
