//! What the device library and the host agree on about kernels that multiply tiles.
//!
//! The block of such a kernel has one warpgroup that loads tiles, and one to three that compute. Its
//! dynamic shared memory has a header with the barriers, then any scratch, and then a ring of stages for
//! each parameter. The host lays out the rings, since only it knows how much memory the GPU has.

use crate::Arch;

/// The threads of a warpgroup.
pub const WARPGROUP: usize = 128;
/// The size of the header. Each ring starts at a multiple of it, as a swizzled box must.
pub const HEADER_BYTES: usize = 1024;
/// The header has this many pairs of barriers. Each stage of an input takes one, and so does each output.
pub const SLOTS: usize = 24;
/// The rows that one warp holds together, and stores as one box.
pub const WARP_ROWS: usize = 16;

/// The warpgroups that compute, for an output whose tiles have `rows`.
pub const fn consumers(rows: usize) -> usize {
    if rows == 256 { 2 } else { rows / 64 }
}

/// The block for such an output.
pub const fn threads(rows: usize) -> usize {
    (1 + consumers(rows)) * WARPGROUP
}

/// The instructions that a kernel uses. It has a PTX module for each form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Form {
    /// Plain loads and fused multiply-adds.
    Turing,
    /// `cp.async` and `mma.sync`.
    Ampere,
    /// TMA and `wgmma`.
    Hopper,
}

impl Form {
    /// The form of code that is compiled for `target`.
    pub fn of(target: Arch) -> Self {
        match target {
            Arch::SM_90A => Self::Hopper,
            _ if target >= Arch::SM_80 => Self::Ampere,
            _ => Self::Turing,
        }
    }
}

/// One parameter's share of the shared memory. It is the last word of its launch parameters.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ring {
    /// Where its first stage starts.
    pub offset: u32,
    /// At least one, but none for an output that is stored straight from registers.
    pub stages: u16,
    /// The first of its barriers in the header.
    pub first_slot: u8,
    /// Only code for the CPU reads this, because it has every form.
    pub form: Form,
}
