//! The Ampere instructions as inline PTX.

use core::arch::asm;

use crate::float::Half;
use crate::platform::{arch, shared_address};

/// # Safety
/// The pointers must be valid and aligned, as [`super::copy::start`] requires.
#[inline(always)]
pub unsafe fn start_copy<const BYTES: u32>(target: *mut u8, source: *const u8, readable: u32) {
    macro_rules! copy {
        ($cache:literal) => {
            ptx!(
                concat!("cp.async.", $cache, ".shared.global.L2::128B [{}], [{}], {}, {};"),
                in(reg32) shared_address(target), in(reg64) source, const BYTES, in(reg32) readable
            )
        };
    }
    // Only copies of 16 bytes can bypass the L1 cache (`cg`).
    // SAFETY: the caller guarantees that `target` is unused shared memory, that `source` has
    // `readable` bytes, and that both are aligned.
    unsafe { if BYTES == 16 { copy!("cg") } else { copy!("ca") } }
}

#[inline(always)]
pub fn commit_copies() {
    // SAFETY: the instruction only groups copies, and accesses no memory.
    unsafe { ptx!("cp.async.commit_group;") }
}

#[inline(always)]
pub fn wait_for_copies<const PENDING: u32>() {
    // SAFETY: the instruction only waits, for copies that finish by themselves.
    unsafe { ptx!("cp.async.wait_group {};", const PENDING) }
}

/// # Safety
/// `barrier` must be the address of an mbarrier whose phase lacks an arrival.
#[inline(always)]
pub unsafe fn arrive_after_copies(barrier: u32) {
    // SAFETY: the caller guarantees the barrier.
    unsafe { ptx!("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}];", in(reg32) barrier) }
}

/// # Safety
/// All 32 lanes must make this call, and `row` must point at 16 aligned bytes of shared memory.
#[inline(always)]
pub unsafe fn load_matrices<const TRANSPOSE: bool>(row: *const u8) -> [u32; 4] {
    let mut words = [0; 4];
    macro_rules! load {
        ($order:literal) => {
            ptx!(
                concat!("ldmatrix.sync.aligned.m8n8.x4", $order, ".shared.b16"),
                "{{{}, {}, {}, {}}}, [{}];",
                out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                in(reg32) shared_address(row)
            )
        };
    }
    // SAFETY: the caller guarantees that all 32 lanes are here, each with 16 aligned bytes of
    // shared memory.
    unsafe { if TRANSPOSE { load!(".trans") } else { load!("") } };
    words
}

/// One `mma.sync` with a 16 x 8 result, whose operands are all in registers of the class `$class`.
macro_rules! multiply {
    ($shape_and_types:literal, $class:ident, $sums:ident, $a:ident, $b:ident) => {
        asm!(
            concat!("mma.sync.aligned.", $shape_and_types),
            "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
            inout($class) $sums[0], inout($class) $sums[1],
            inout($class) $sums[2], inout($class) $sums[3],
            in($class) $a[0], in($class) $a[1], in($class) $a[2], in($class) $a[3],
            in($class) $b[0], in($class) $b[1],
            options(nomem, nostack),
        )
    };
}

/// # Safety
/// All 32 lanes of the warp must make this call.
#[inline(always)]
pub unsafe fn multiply_halves<T: Half>(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    // SAFETY: the caller guarantees that all 32 lanes are here, and the instruction uses only
    // registers.
    unsafe {
        match T::IS_BF16 {
            true => multiply!("m16n8k16.row.col.f32.bf16.bf16.f32", reg32, sums, a, b),
            false => multiply!("m16n8k16.row.col.f32.f16.f16.f32", reg32, sums, a, b),
        }
    }
}

/// As [`multiply_halves`], but it does not raise the kernel's target. For each of the eight words of K, Turing
/// fetches those of the lane's two rows and two columns by shuffles. The loader gives later GPUs the instruction.
///
/// # Safety
/// All 32 lanes of the warp must make this call, each with its own `lane`.
#[inline(always)]
#[allow(named_asm_labels, reason = "PTX keeps a label within its braces")]
pub unsafe fn multiply_halves_anywhere<T: Half>(
    sums: &mut [f32; 4],
    a: [u32; 4],
    b: [u32; 2],
    lane: u32,
) {
    macro_rules! multiply {
        ($type:ident) => {
            asm!(
                concat!(
                    "{{ .reg .pred p; .reg .b16 z, l<4>, h<4>; .reg .b32 k, s, w<4>; mov.b16 z, 0; mov.b32 k, 0; \
                     WORD: setp.lt.u32 p, k, 4; selp.b32 w0, {4}, {6}, p; selp.b32 w1, {5}, {7}, p; \
                     selp.b32 w2, {8}, {9}, p; shfl.sync.idx.b32 w0, w0, k, 0x1c1f, -1; \
                     shfl.sync.idx.b32 w1, w1, k, 0x1c1f, -1; and.b32 s, k, 3; mad.lo.u32 s, {10}, 8, s; \
                     add.u32 w3, s, 4; shfl.sync.idx.b32 w3, w2, w3, 31, -1; shfl.sync.idx.b32 w2, w2, s, 31, -1; \
                     mov.b32 {{l0, h0}}, w0; mov.b32 {{l1, h1}}, w1; mov.b32 {{l2, h2}}, w2; mov.b32 {{l3, h3}}, w3; ",
                    add_terms!($type, "l"),
                    add_terms!($type, "h"),
                    "add.u32 k, k, 1; setp.lt.u32 p, k, 8; @p bra.uni WORD; }} \
                     //from sm_80: mma.sync.aligned.m16n8k16.row.col.f32.",
                    stringify!($type), ".", stringify!($type),
                    ".f32 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
                ),
                inout(reg32) sums[0], inout(reg32) sums[1], inout(reg32) sums[2], inout(reg32) sums[3],
                in(reg32) a[0], in(reg32) a[1], in(reg32) a[2], in(reg32) a[3],
                in(reg32) b[0], in(reg32) b[1], in(reg32) lane,
                options(nomem, nostack),
            )
        };
    }
    // Widens one half of each of the four words, and adds their products.
    macro_rules! add_terms {
        ($type:ident, $half:literal) => {
            concat!(
                widen!($type, $half, 0),
                widen!($type, $half, 1),
                widen!($type, $half, 2),
                widen!($type, $half, 3),
                "fma.rn.f32 {0}, w0, w2, {0}; fma.rn.f32 {1}, w0, w3, {1}; \
                 fma.rn.f32 {2}, w1, w2, {2}; fma.rn.f32 {3}, w1, w3, {3}; ",
            )
        };
    }
    macro_rules! widen {
        (f16, $half:literal, $word:literal) => {
            concat!("cvt.f32.f16 w", $word, ", ", $half, $word, "; ")
        };
        (bf16, $half:literal, $word:literal) => {
            concat!("mov.b32 w", $word, ", {{z, ", $half, $word, "}}; ")
        };
    }
    // SAFETY: the caller guarantees that all 32 lanes are here, and the instructions use only registers.
    unsafe { if T::IS_BF16 { multiply!(bf16) } else { multiply!(f16) } }
}

/// # Safety
/// All 32 lanes of the warp must make this call.
#[inline(always)]
pub unsafe fn multiply_doubles(sums: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    if arch() >= 90 {
        // SAFETY: the caller guarantees that all 32 lanes are here, and this GPU has the
        // instruction.
        return unsafe { multiply!("m16n8k8.row.col.f64.f64.f64.f64", reg64, sums, a, b) };
    }
    // Earlier GPUs have only `m8n8k4`, so the product takes four instructions.
    for i in 0..4 {
        // SAFETY: the caller guarantees that all 32 lanes are here, and the instruction uses only
        // registers.
        unsafe {
            asm!(
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64",
                "{{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
                inout(reg64) sums[i % 2 * 2], inout(reg64) sums[i % 2 * 2 + 1],
                in(reg64) a[i], in(reg64) b[i / 2],
                options(nomem, nostack),
            );
        }
    }
}

/// # Safety
/// All 32 lanes of the warp must make this call.
#[inline(always)]
pub unsafe fn multiply_tf32(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    // SAFETY: the caller guarantees that all 32 lanes are here, and the instruction uses only
    // registers.
    unsafe { multiply!("m16n8k8.row.col.f32.tf32.tf32.f32", reg32, sums, a, b) }
}

/// # Safety
/// All 32 lanes of the warp must make this call.
#[inline(always)]
pub unsafe fn multiply_i8(sums: &mut [i32; 4], a: [u32; 4], b: [u32; 2]) {
    // SAFETY: the caller guarantees that all 32 lanes are here, and the instruction uses only
    // registers.
    unsafe { multiply!("m16n8k32.row.col.s32.s8.s8.s32", reg32, sums, a, b) }
}
