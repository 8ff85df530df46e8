//! Where an operand lies in shared memory.

use crate::float::Half;
use crate::hopper::shared_address;

/// Tells the tensor cores where an operand lies in shared memory: PTX's 64-bit matrix descriptor.
///
/// With `K_CONTIGUOUS` the operand is *K-major*: neighbouring values belong to one row of A, or to
/// one column of B. Otherwise it is *MN-major*, which PTX calls transposed, and which only 16-bit
/// types can be.
#[derive(Clone, Copy)]
pub struct Descriptor<const K_CONTIGUOUS: bool>(pub(super) u64);

impl<const K_CONTIGUOUS: bool> Descriptor<K_CONTIGUOUS> {
    /// The operand at the [shared `address`](shared_address), as TMA writes it with a `swizzle` of
    /// 128, 64 or 32 bytes, or of 0 for none.
    ///
    /// An operand is made of *atoms*. An atom has eight adjacent lines, each as wide as the swizzle,
    /// or 16 bytes without one, and is aligned to its size. `leading` and `stride` are the distances
    /// between atoms in bytes. They and the address are multiples of 16.
    ///
    /// | Operand | A line runs along | `leading` steps along | `stride` steps along |
    /// |---|---|---|---|
    /// | K-major, swizzled | K | nothing: pass 16 | M or N |
    /// | K-major, no swizzle | K | K | M or N |
    /// | MN-major, swizzled | M or N | M or N | K |
    /// | MN-major, no swizzle | M or N | K | M or N |
    #[inline(always)]
    #[track_caller]
    pub fn from_layout(address: u32, swizzle: u32, leading: u32, stride: u32) -> Self {
        let mode: u64 = match swizzle {
            0 => 0,
            128 => 1,
            64 => 2,
            32 => 3,
            _ => panic!("a swizzle is 0, 32, 64 or 128 bytes wide"),
        };
        // The simulator's shared statics are those of all kernels in a file, so they can be too many.
        #[cfg(not(target_os = "cuda"))]
        assert!(address <= 0x3ffff, "a descriptor reaches only the first 256 KiB of shared memory");
        let field = |bytes: u32| u64::from((bytes & 0x3ffff) / 16);
        Self(mode << 62 | field(stride) << 32 | field(leading) << 16 | field(address))
    }

    /// The operand that is made of boxes of 64 x 64 values with the 128-byte swizzle, which follow
    /// each other from `boxes`. They are aligned to 1024 bytes.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn new<T: Half>(boxes: *const T) -> Self {
        Self::from_layout(shared_address(boxes), 128, if K_CONTIGUOUS { 16 } else { 8192 }, 1024)
    }

    /// The same operand `bytes` further on, within shared memory. Use it to step along K.
    #[inline(always)]
    pub fn offset(self, bytes: u32) -> Self {
        // Only the low word changes, which saves a 64-bit addition.
        Self(self.0 & !0xffff_ffff | u64::from((self.0 as u32).wrapping_add(bytes / 16)))
    }

    /// As [`offset`](Self::offset), but LLVM cannot hoist it out of a loop, where it would take two registers.
    #[inline(always)]
    pub(crate) fn fresh_offset(self, bytes: u32) -> Self {
        Self(crate::platform::computed(self.0) + u64::from(bytes / 16))
    }

    /// An operand from [`new`](Self::new), from `16 * step` of K on. `step` is below 4.
    #[inline(always)]
    pub fn at_step(self, step: u32) -> Self {
        self.offset(step * if K_CONTIGUOUS { 16 * 2 } else { 16 * 128 })
    }
}
