//! The atomic operations that `core` lacks.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use super::RUNNING;
use crate::platform::add_in_a_loop;
use crate::{bf16, f16};

/// Adds like `atom.add.f32`, which flushes subnormal operands and results to zero in global memory
/// only.
#[inline]
pub fn add_f32(place: *mut f32, value: f32) -> f32 {
    /// 2^-100. If an addend is at least this large, a subnormal is too small to change the sum, and
    /// the sum is not subnormal.
    const LARGE_ENOUGH: f32 = f32::from_bits(27 << 23);
    // SAFETY: the only caller is the atomic float that owns `place`.
    let bits = unsafe { AtomicU32::from_ptr(place.cast()) };
    let flush = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
    let old = if value.abs() >= LARGE_ENOUGH {
        bits.update(Relaxed, Relaxed, |old| (f32::from_bits(old) + value).to_bits())
    } else {
        bits.update(Relaxed, Relaxed, |old| {
            let old = f32::from_bits(old);
            let exact = (old + value).to_bits();
            let flushed = flush(flush(old) + flush(value));
            if exact == flushed.to_bits() || is_shared(place) { exact } else { flushed.to_bits() }
        })
    };
    f32::from_bits(old)
}

#[cold]
fn is_shared(place: *mut f32) -> bool {
    let is_in = |start: *mut u8, size: usize| place.addr().wrapping_sub(start.addr()) < size;
    let statics = crate::entry::shared_statics();
    is_in(statics.data, statics.size)
        || RUNNING.get().is_some_and(|it| is_in(it.thread.shared, it.thread.shared_bytes as usize))
}

pub fn update_u16(cell: &AtomicU16, change: impl Fn(u16) -> u16) -> u16 {
    cell.update(Relaxed, Relaxed, change)
}

#[inline]
pub fn add_f16(place: *mut f16, value: f16) -> f16 {
    add_in_a_loop(place, value)
}

#[inline]
pub fn add_bf16(place: *mut bf16, value: bf16) -> bf16 {
    add_in_a_loop(place, value)
}

#[inline]
pub fn add_f64(place: *mut f64, value: f64) -> f64 {
    // SAFETY: the only caller is the atomic float that owns `place`.
    let bits = unsafe { AtomicU64::from_ptr(place.cast()) };
    f64::from_bits(bits.update(Relaxed, Relaxed, |old| (f64::from_bits(old) + value).to_bits()))
}
