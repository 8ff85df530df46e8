//! Hands products to the simulator.

use ferrokern_abi::hopper::{Instruction, Left, Product};

use super::{Factor, Sum};
use crate::platform::execute;

/// # Safety
/// `sums` must point at `N / 2` accumulators.
#[inline]
#[track_caller]
pub unsafe fn multiply<T: Factor, const N: usize, const A: bool, const B: bool>(
    sums: *mut T::Sum,
    a: Left,
    b: u64,
    accumulates: bool,
) {
    let (format, columns) = (T::FORMAT, N as u32);
    let product = Product { format, columns, a, b, is_k_major: [A, B], accumulates };
    // SAFETY: the caller guarantees the accumulators, each of which has 32 bits.
    unsafe { execute(Instruction::Multiply(product), sums.cast()) };
}

#[inline]
#[track_caller]
pub fn settle<S: Sum>(sums: &mut [S]) {
    // SAFETY: there are so many accumulators, and any 32 bits are a valid one.
    unsafe { execute(Instruction::Settle { count: sums.len() }, sums.as_mut_ptr().cast()) };
}
