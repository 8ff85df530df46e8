//! Refuses a product whose sums cannot stay in registers. Tuning then skips that candidate.

use core::marker::PhantomData;

use ferrokern_abi::pipeline::{consumers, threads};

use crate::platform;
use crate::tile::message::Message;
use crate::tile::product::fragments::Fragments;

/// What a consumer needs for addresses, counters and operands.
const OTHER_REGISTERS: usize = 24;

struct Sums<S, const R: usize, const N: usize>(PhantomData<S>);

impl<S, const R: usize, const N: usize> Sums<S, R, N> {
    const NEEDED: usize = Fragments::<R, N>::HEIGHT * Fragments::<R, N>::WIDTH * size_of::<S>() / 4;
    const MOST: usize = if consumers(R) == 3 { 160 } else { 232 } - OTHER_REGISTERS;
    const MESSAGE: &'static Message = &Message::new()
        .text("the sums of this product need ")
        .number(Self::NEEDED)
        .text(" registers in each thread, but there is room for ")
        .number(Self::MOST);
    const TEXT: &'static &'static str = &Self::MESSAGE.as_str();
}

#[inline(always)]
#[track_caller]
pub fn check_sums<S, const R: usize, const N: usize>() {
    platform::require(Sums::<S, R, N>::NEEDED <= Sums::<S, R, N>::MOST, Sums::<S, R, N>::TEXT);
}

/// The most columns of one row group for whose product there are registers beside the sums. It divides `N`.
pub const fn strip_width<const R: usize, const N: usize>() -> usize {
    let spare = Sums::<f32, R, N>::MOST.saturating_sub(Sums::<f32, R, N>::NEEDED);
    let mut width = N;
    while width > 16 && (width / 2 > spare || !N.is_multiple_of(width)) {
        width -= 16;
    }
    width
}

/// Whether matrices with so many `bytes` in a row leave a consumer the registers to load ahead for `mma.sync`.
/// Only Hopper can take registers from the producer, so here all threads of a block have the same number.
pub const fn fits_on_ampere<const R: usize>(bytes: usize) -> bool {
    const FRAGMENTS: usize = 16;
    // Four lanes share a row, and a register has four bytes.
    let needed = Fragments::<R, 1>::HEIGHT * bytes / 16 + FRAGMENTS + OTHER_REGISTERS;
    needed <= (1 << 16) / threads(R)
}
