//! Matrix products on tensor cores, by a whole warpgroup, straight from shared memory.
//!
//! Products run in the background. The order of calls is [`begin`], any number of
//! [`Accumulator::multiply`], [`commit`], and [`wait`]; then [`Accumulator::settle`] before the
//! values are read.

use super::shared_address;
use crate::float::Half;

/// Tells the tensor cores where an operand lies in shared memory.
///
/// Operands are made of *slabs*, as TMA writes them with the 128-byte swizzle: 64 rows of
/// 64 values, aligned to 1024 bytes. One product takes 16 values of K from each row or column.
#[derive(Clone, Copy)]
pub struct Descriptor<const K_CONTIGUOUS: bool>(u64);

impl<const K_CONTIGUOUS: bool> Descriptor<K_CONTIGUOUS> {
    /// The operand whose slabs follow each other from `slabs`. With `K_CONTIGUOUS`, a slab's rows
    /// run along K; otherwise each holds one value of K.
    #[inline(always)]
    pub fn new<T: Half>(slabs: *const T) -> Self {
        const SWIZZLE_128: u64 = 1 << 62;
        const EIGHT_ROWS: u64 = (1024 / 16) << 32;
        // The step from slab to slab is implied where K is contiguous.
        let next_slab: u64 = if K_CONTIGUOUS { 1 << 16 } else { (8192 / 16) << 16 };
        let start = u64::from((shared_address(slabs) & 0x3ffff) / 16);
        Self(SWIZZLE_128 | EIGHT_ROWS | next_slab | start)
    }

    /// The same operand `bytes` further on, within shared memory.
    #[inline(always)]
    pub fn offset(self, bytes: u32) -> Self {
        // Only the low word changes, which saves a 64-bit addition.
        Self(self.0 & !0xffff_ffff | u64::from((self.0 as u32).wrapping_add(bytes / 16)))
    }

    /// The same operand from `16 * step` of K on. `step` is below 4.
    #[inline(always)]
    pub fn at_step(self, step: u32) -> Self {
        self.offset(step * if K_CONTIGUOUS { 16 * 2 } else { 16 * 128 })
    }
}

/// One thread's share of a 64 x N product, as `[f32; N / 2]`. N is 64, 128, 192 or 256.
///
/// In warp `w` of the warpgroup, lane `l` holds at index `i` the element in row
/// `16 * w + l / 4 + 8 * (i / 2 % 2)` and column `8 * (i / 4) + 2 * (l % 4) + i % 2`.
pub trait Accumulator {
    /// Starts `self = a * b`, plus the old `self` if `accumulate`. `a` is 64 x 16, `b` 16 x N.
    ///
    /// # Safety
    /// All of the warpgroup must make this call, after [`begin`]. The operands must stay as they
    /// are, and `self` be touched by nothing else, until [`wait`] has covered this product.
    unsafe fn multiply<T: Half, const A: bool, const B: bool>(
        &mut self,
        a: Descriptor<A>,
        b: Descriptor<B>,
        accumulate: bool,
    );

    /// Keeps the compiler from reading the values before this point. Call it after [`wait`].
    fn settle(&mut self);
}

macro_rules! accumulator {
    ($columns:literal: $($i:literal)*) => {
        impl Accumulator for [f32; $columns / 2] {
            #[inline(always)]
            unsafe fn multiply<T: Half, const A: bool, const B: bool>(
                &mut self,
                a: Descriptor<A>,
                b: Descriptor<B>,
                accumulate: bool,
            ) {
                macro_rules! of_type {
                    ($ty:literal) => {
                        ptx!(
                            "{{ .reg .pred keep; setp.ne.b32 keep, {keep}, 0;",
                            concat!(
                                "wgmma.mma_async.sync.aligned.m64n", $columns, "k16.f32.",
                                $ty, ".", $ty, " {{{0}", $(", {", $i, "}",)* "}},"
                            ),
                            "{a}, {b}, keep, 1, 1, {transpose_a}, {transpose_b}; }}",
                            inout(reg32) self[0], $(inout(reg32) self[$i],)*
                            a = in(reg64) a.0, b = in(reg64) b.0,
                            keep = in(reg32) u32::from(accumulate),
                            transpose_a = const !A as u32, transpose_b = const !B as u32
                        )
                    };
                }
                // SAFETY: the caller guarantees a whole warpgroup, and operands left untouched.
                unsafe { if T::IS_BF16 { of_type!("bf16") } else { of_type!("f16") } }
            }

            #[inline(always)]
            fn settle(&mut self) {
                for value in self {
                    // SAFETY: a comment does nothing.
                    unsafe { ptx!("// settle {}", inout(reg32) *value) }
                }
            }
        }
    };
}

accumulator! { 64:
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
}
accumulator! { 128:
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
    36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63
}
accumulator! { 192:
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
    36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67
    68 69 70 71 72 73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95
}
accumulator! { 256:
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
    36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67
    68 69 70 71 72 73 74 75 76 77 78 79 80 81 82 83 84 85 86 87 88 89 90 91 92 93 94 95 96 97 98 99
    100 101 102 103 104 105 106 107 108 109 110 111 112 113 114 115 116 117 118 119 120 121 122 123
    124 125 126 127
}

/// Opens a batch of products.
///
/// # Safety
/// All of the warpgroup must make this call.
#[inline(always)]
pub unsafe fn begin() {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call.
    unsafe { ptx!("wgmma.fence.sync.aligned;") }
}

/// Closes the batch.
///
/// # Safety
/// All of the warpgroup must make this call.
#[inline(always)]
pub unsafe fn commit() {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call.
    unsafe { ptx!("wgmma.commit_group.sync.aligned;") }
}

/// Waits until all but the last `PENDING` batches are done.
///
/// # Safety
/// All of the warpgroup must make this call.
#[inline(always)]
pub unsafe fn wait<const PENDING: u32>() {
    // SAFETY: the caller guarantees that the whole warpgroup makes this call.
    unsafe { ptx!("wgmma.wait_group.sync.aligned {};", const PENDING) }
}
