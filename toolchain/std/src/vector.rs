//! Loads and stores of several neighbouring elements in one instruction.
//!
//! A kernel that is bound by memory needs 16-byte accesses to reach the full bandwidth.

use core::mem::MaybeUninit;

use crate::{Plain, platform};

#[repr(C, align(16))]
struct Aligned<V>(MaybeUninit<V>);

/// The alignment that a vector of `bytes` needs: the largest power of two that divides its size,
/// up to 16.
pub const fn alignment(bytes: usize) -> usize {
    let zeros = bytes.trailing_zeros();
    if zeros < 4 { 1 << zeros } else { 16 }
}

/// Reads `N` elements.
///
/// # Safety
/// `source` must be readable for `N` elements, and have their [`alignment`].
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn load<T: Plain, const N: usize>(source: *const T) -> [T; N] {
    let mut values = Aligned(MaybeUninit::<[T; N]>::uninit());
    // SAFETY: the caller's promise covers `source`, and the copy fills `values`.
    unsafe {
        platform::copy_vector(source.cast(), values.0.as_mut_ptr());
        values.0.assume_init()
    }
}

/// Writes `N` elements.
///
/// # Safety
/// `target` must be writable for `N` elements, and have their [`alignment`].
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn store<T: Plain, const N: usize>(target: *mut T, values: [T; N]) {
    let values = Aligned(MaybeUninit::new(values));
    // SAFETY: the caller's promise covers `target`.
    unsafe { platform::copy_vector(values.0.as_ptr(), target.cast()) }
}
