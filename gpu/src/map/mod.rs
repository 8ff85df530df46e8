//! The elementwise engines: each output element comes from the `N` input elements at its position.
//!
//! [`flat`] serves contiguous arrays of one type, [`transposed`] serves arrays that disagree on their
//! fastest axis, and [`strided`] serves all others. An engine loads a batch of elements, has a
//! [`Family`] compute the results, and stores them.
//!
//! Complex numbers and the less common functions have only the flat engine, which keeps the library small. The
//! host copies their operands where those are not contiguous.

#[cfg(feature = "builtins")]
mod table;

pub mod flat;
#[cfg(feature = "builtins")]
pub mod functions;
#[cfg(all(feature = "builtins", not(target_os = "cuda")))]
pub mod host;
pub mod strided;
pub mod transposed;

use core::marker::PhantomData;

use crate::element::Element;

/// A function of `N` elements of type `T`.
pub trait Function<T, const N: usize> {
    /// The type of its result.
    type Output: Element;

    /// See [`Family::READS_FLOAT8`].
    const READS_FLOAT8: bool = false;
    /// See [`Family::READS_MASK`].
    const READS_MASK: bool = false;

    /// Computes one result.
    fn apply(inputs: [T; N]) -> Self::Output;
}

/// Functions that share a kernel, which chooses one of them at run time.
///
/// All threads choose the same function, once for a whole batch, so the branch costs little beside
/// the wait for memory. The kernel needs the registers of its most demanding function, so the
/// members should be of similar cost.
///
/// # Safety
/// [`apply`](Self::apply) must call `load` and `store` only with indices below `count`, because the
/// engines access memory at those indices without a check.
pub unsafe trait Family<T, const N: usize> {
    /// The type of every member's result.
    type Output: Element;

    /// Whether [`strided`] can convert its inputs from the 8-bit floats. That makes a kernel larger, so only
    /// the copies can.
    const READS_FLOAT8: bool = false;

    /// Whether the first input is an array of `bool`, whatever `T` is. Only [`flat`] can read such a mask.
    const READS_MASK: bool = false;

    /// Calls `store(i, function(load(i)))` for each `i` below `count`, in order.
    ///
    /// # Safety
    /// `operation` must be the number of one of the family's functions.
    unsafe fn apply(
        operation: u32,
        count: u32,
        load: impl Fn(u32) -> [T; N],
        store: impl FnMut(u32, Self::Output),
    );
}

/// The family that has only the function `F`, under every number.
pub struct Only<F>(PhantomData<F>);

// SAFETY: the loop stays below `count`.
unsafe impl<F: Function<T, N>, T, const N: usize> Family<T, N> for Only<F> {
    type Output = F::Output;

    const READS_FLOAT8: bool = F::READS_FLOAT8;
    const READS_MASK: bool = F::READS_MASK;

    #[inline(always)]
    unsafe fn apply(
        _: u32,
        count: u32,
        load: impl Fn(u32) -> [T; N],
        mut store: impl FnMut(u32, F::Output),
    ) {
        for i in 0..count {
            store(i, F::apply(load(i)));
        }
    }
}
