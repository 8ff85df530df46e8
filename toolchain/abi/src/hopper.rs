//! Hopper's instructions, as the device library describes them.

/// The type of the operands of a `wgmma`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `f16`, with sums in `f32`.
    F16,
    /// `bf16`, with sums in `f32`.
    Bf16,
    /// The upper 19 bits of an `f32`, with sums in `f32`.
    Tf32,
    /// `i8`, with sums in `i32`.
    I8,
}

/// Where the left operand of a `wgmma` is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    /// In shared memory, with this descriptor.
    Shared(u64),
    /// In these registers of each thread.
    Registers([u32; 4]),
}
