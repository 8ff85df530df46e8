//! Vectorised loads and stores, which move several adjacent elements in one instruction.
//!
//! A memory-bound kernel needs 16-byte accesses to reach the full bandwidth.

use core::array::from_fn;
use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};

use crate::{Plain, platform};

/// A value that is aligned to 16 bytes, so that copying it uses 16-byte loads and stores.
///
/// As the item of a kernel's array, it accepts the same arrays as `V`, and the launch checks their
/// alignment. The size of `V` must then be a multiple of 16.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn halve(x: &[Aligned<[f32; 4]>], out: Output<Aligned<[f32; 4]>>) {
///     for (i, slot) in out {
///         let Aligned(values) = x[i];
///         *slot = Aligned(values.map(|value| value / 2.0));
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Aligned<V>(pub V);

// SAFETY: it consists of a `Plain` value, and of padding that is never read.
unsafe impl<V: Plain> Plain for Aligned<V> {}

impl<V> Deref for Aligned<V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        &self.0
    }
}

impl<V> DerefMut for Aligned<V> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut V {
        &mut self.0
    }
}

/// The alignment that a vector of `bytes` needs: the largest power of two that divides its size,
/// up to 16.
pub const fn alignment(bytes: usize) -> usize {
    let zeros = bytes.trailing_zeros();
    if zeros < 4 { 1 << zeros } else { 16 }
}

/// Reads `N` elements.
///
/// # Safety
/// `source` must be readable for `N` elements, and aligned to the [`alignment`] of their total
/// size.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn load<T: Plain, const N: usize>(source: *const T) -> [T; N] {
    let mut values = Aligned(MaybeUninit::<[T; N]>::uninit());
    // SAFETY: the caller guarantees that `source` is readable and aligned. `values` is aligned to
    // 16 bytes, and the copy initialises all of it.
    unsafe {
        platform::copy_vector(source.cast(), values.0.as_mut_ptr());
        values.0.assume_init()
    }
}

/// Reads `N` elements that are `stride` bytes apart, with a vectorised [`load`] if `is_vector`.
///
/// # Safety
/// The elements must be readable. If `is_vector` is set, the conditions of [`load`] must hold.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(crate) unsafe fn load_or_gather<T: Plain, const N: usize>(
    source: *const T,
    stride: isize,
    is_vector: bool,
) -> [T; N] {
    // SAFETY: the caller guarantees that the elements are readable, and aligned if `is_vector` is set.
    unsafe {
        load_or_else(source, is_vector, || {
            from_fn(|i| source.byte_offset(i as isize * stride).read())
        })
    }
}

/// A vectorised [`load`] if `is_vector`, and otherwise what `gather` gives.
///
/// Both ways fill whole words, which are taken apart only after the branch. Otherwise the thread
/// would wait for each vector before it asked for the next.
///
/// # Safety
/// If `is_vector` is set, the conditions of [`load`] must hold.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(crate) unsafe fn load_or_else<T: Plain, const N: usize>(
    source: *const T,
    is_vector: bool,
    gather: impl FnOnce() -> [T; N],
) -> [T; N] {
    let mut values = Aligned(MaybeUninit::<[T; N]>::uninit());
    let target = values.0.as_mut_ptr();
    // SAFETY: the caller guarantees the vector if `is_vector` is set. `values` is aligned to 16 bytes,
    // and either branch initialises all of it.
    unsafe {
        match is_vector {
            true => write_words(target, load(source)),
            false => platform::scalar_fallback(|| write_words(target, gather())),
        }
        values.0.assume_init()
    }
}

/// Writes `value` in pieces of 32 bits, which is the size of a register.
///
/// # Safety
/// `target` must be writable, and aligned to 4 bytes.
#[inline(always)]
unsafe fn write_words<V>(target: *mut V, value: V) {
    type Word = MaybeUninit<u32>;
    let value = Aligned(MaybeUninit::new(value));
    let (from, to) = (value.0.as_ptr().cast::<Word>(), target.cast::<Word>());
    let (words, rest) = (size_of::<V>() / 4, size_of::<V>() % 4);
    // SAFETY: both pointers are aligned for a word, and the words and the rest make up one `V`.
    unsafe {
        (0..words).for_each(|word| to.add(word).write(from.add(word).read()));
        to.add(words).cast::<u8>().copy_from_nonoverlapping(from.add(words).cast(), rest);
    }
}

/// Writes `N` elements.
///
/// # Safety
/// `target` must be writable for `N` elements, and aligned to the [`alignment`] of their total
/// size.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn store<T: Plain, const N: usize>(target: *mut T, values: [T; N]) {
    let values = Aligned(MaybeUninit::new(values));
    // SAFETY: the caller guarantees that `target` is writable and aligned. `values` is aligned to
    // 16 bytes.
    unsafe { platform::copy_vector(values.0.as_ptr(), target.cast()) }
}

/// Whether `first` is aligned for a vector of `N` elements.
#[inline(always)]
pub(crate) fn is_aligned<T, const N: usize>(first: *const T) -> bool {
    first.addr().is_multiple_of(alignment(size_of::<[T; N]>()))
}

/// Whether `bytes` is a multiple of `alignment`. Where that holds for a whole launch, it costs nothing.
#[inline(always)]
pub(crate) fn is_multiple(bytes: usize, alignment: usize) -> bool {
    bytes.is_multiple_of(alignment) | platform::is_always_multiple(bytes, alignment)
}

/// Writes `N` elements, with a vectorised [`store`] if there are several and `is_vector` is set.
///
/// # Safety
/// `target` must be writable for `N` elements. If a vector is stored, it must be aligned for that.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(crate) unsafe fn store_or_scatter<T: Plain, const N: usize>(
    target: *mut T,
    values: [T; N],
    is_vector: bool,
) {
    // SAFETY: the caller guarantees that `target` is writable, and aligned where `store` runs.
    unsafe {
        match (N, is_vector) {
            (1, _) => target.write(values[0]),
            (_, true) => store(target, values),
            (_, false) => platform::scalar_fallback(|| target.cast::<[T; N]>().write(values)),
        }
    }
}
