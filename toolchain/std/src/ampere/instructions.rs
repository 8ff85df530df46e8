//! The instructions as PTX.

use core::arch::asm;

use crate::float::Half;
use crate::platform::{FERROKERN_ARCH, shared_address};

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
    // SAFETY: the caller's promise. Only copies of 16 bytes can go past the L1 cache.
    unsafe { if BYTES == 16 { copy!("cg") } else { copy!("ca") } }
}

#[inline(always)]
pub fn commit_copies() {
    // SAFETY: it only groups copies.
    unsafe { ptx!("cp.async.commit_group;") }
}

#[inline(always)]
pub fn wait_for_copies<const PENDING: u32>() {
    // SAFETY: it only waits, for copies that end by themselves.
    unsafe { ptx!("cp.async.wait_group {};", const PENDING) }
}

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
    // SAFETY: the caller's promise.
    unsafe { if TRANSPOSE { load!(".trans") } else { load!("") } };
    words
}

/// A 16 x 8 product, in registers of one class.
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

#[inline(always)]
pub unsafe fn multiply_halves<T: Half>(sums: &mut [f32; 4], a: [u32; 4], b: [u32; 2]) {
    // SAFETY: the caller's promise.
    unsafe {
        match T::IS_BF16 {
            true => multiply!("m16n8k16.row.col.f32.bf16.bf16.f32", reg32, sums, a, b),
            false => multiply!("m16n8k16.row.col.f32.f16.f16.f32", reg32, sums, a, b),
        }
    }
}

#[inline(always)]
pub unsafe fn multiply_doubles(sums: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    if FERROKERN_ARCH >= 90 {
        // SAFETY: the caller's promise.
        return unsafe { multiply!("m16n8k8.row.col.f64.f64.f64.f64", reg64, sums, a, b) };
    }
    // Earlier cards have only a quarter of that shape.
    for i in 0..4 {
        // SAFETY: the caller's promise.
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
