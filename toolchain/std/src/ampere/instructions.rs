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
