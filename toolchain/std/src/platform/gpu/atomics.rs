//! The atomic operations that `core` lacks.

use core::sync::atomic::{AtomicU16, Ordering};

use super::FERROKERN_ARCH;
use crate::platform::add_in_a_loop;
use crate::{bf16, f16};

/// Replaces the value with what `change` makes of it, and returns the old one. The order is relaxed.
#[inline(always)]
pub fn update_u16(cell: &AtomicU16, change: impl Fn(u16) -> u16) -> u16 {
    let mut expected = cell.load(Ordering::Relaxed);
    loop {
        let found: u16;
        // SAFETY: the instruction is atomic, and accesses only the two bytes of `cell`.
        unsafe {
            ptx!("atom.cas.b16 {}, [{}], {}, {};", out(reg16) found, in(reg64) cell.as_ptr(),
                 in(reg16) expected, in(reg16) change(expected));
        }
        if found == expected {
            return found;
        }
        expected = found;
    }
}

#[inline(always)]
pub fn add_f16(place: *mut f16, value: f16) -> f16 {
    let old;
    // SAFETY: the only caller is `AtomicF16`, which owns `place`.
    unsafe {
        ptx!("atom.add.noftz.f16 {}, [{}], {};", out(reg16) old, in(reg64) place,
             in(reg16) value.to_bits());
    }
    f16::from_bits(old)
}

#[inline(always)]
pub fn add_bf16(place: *mut bf16, value: bf16) -> bf16 {
    if FERROKERN_ARCH < 90 {
        return add_in_a_loop(place, value);
    }
    let old;
    // SAFETY: the only caller is `AtomicBF16`, which owns `place`.
    unsafe {
        ptx!("atom.add.noftz.bf16 {}, [{}], {};", out(reg16) old, in(reg64) place,
             in(reg16) value.to_bits());
    }
    bf16::from_bits(old)
}

#[inline(always)]
pub fn add_f32(place: *mut f32, value: f32) -> f32 {
    let old;
    // SAFETY: the only caller is `AtomicF32`, which owns `place`.
    unsafe { ptx!("atom.add.f32 {}, [{}], {};", out(reg32) old, in(reg64) place, in(reg32) value) };
    old
}

#[inline(always)]
pub fn add_f64(place: *mut f64, value: f64) -> f64 {
    let old;
    // SAFETY: the only caller is `AtomicF64`, which owns `place`.
    unsafe { ptx!("atom.add.f64 {}, [{}], {};", out(reg64) old, in(reg64) place, in(reg64) value) };
    old
}
