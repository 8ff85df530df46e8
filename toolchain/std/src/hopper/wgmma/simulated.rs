//! `wgmma.mma_async` on the CPU.

use super::{Factor, Left};

pub unsafe fn multiply<T: Factor, const N: usize, const A: bool, const B: bool>(
    _: *mut T::Sum,
    _: Left,
    _: u64,
    _: bool,
) {
    crate::platform::not_simulated();
}

pub fn settle<S>(_: &mut [S]) {
    crate::platform::not_simulated();
}
