//! A product whose result is so small that the block's warps share out K, and not the result.
//!
//! Only one warp uses each item of the operands, so it goes straight from global memory to that warp's
//! registers. The order of K does not matter as long as both operands have the same. So a lane takes a whole
//! chunk of consecutive items, which it can load as vectors.

use core::array::from_fn;
use core::mem::{MaybeUninit, transmute_copy};

use super::memory::{Memory, in_closure, refuse_in_closure};
use super::shape::Shape2;
use super::threads::{THREADS, WARP, running};
use super::{Pure, Tile};
use crate::ampere::multiply_halves_anywhere;
use crate::entry::unrolled;
use crate::float::Half;
use crate::platform::{self, Shuffle};
use crate::position::note_same_in_block;

/// The lanes that share a row in `mma.sync`. In a step, each takes one chunk of it.
const QUAD: usize = 4;
const WARPS: usize = THREADS / WARP;
/// A warp has the weights for this many steps in its registers, or on their way there.
const AHEAD: usize = 2;

/// `x @ w.T` on tensor cores, for a few long rows of each, as in a linear layer of a model that generates text.
///
/// The rows are divided into `chunks` of `L` items, and a closure takes `[row, chunk]`. `x` gives a chunk of one
/// of its `M` rows. `load` reads a chunk of one of the `N` rows of `w`, in any form, and well before `unpack` turns
/// that into its items. `M` is 8 or 16, `N` is 16 or 32, and `L` is a multiple of four.
///
/// # Panics
/// Unless `chunks` is a multiple of four. Round it up, and let the closures give zeros for the rest.
#[inline(always)]
#[track_caller]
pub fn thin_product<T: Half, P: Copy, const M: usize, const N: usize, const L: usize>(
    chunks: usize,
    x: impl Fn([usize; 2]) -> [T; L] + Pure,
    load: impl Fn([usize; 2]) -> P + Pure,
    unpack: impl Fn(P) -> [T; L] + Pure,
) -> Tile<f32, Shape2<M, N>> {
    const {
        assert!(
            matches!((M, N), (8 | 16, 16 | 32)) && L.is_multiple_of(4),
            "a thin product has 8 or 16 rows, 16 or 32 columns, and chunks of a multiple of four items"
        );
    }
    note_same_in_block(chunks);
    refuse_in_closure();
    check!(
        chunks.is_multiple_of(QUAD),
        "the chunks of a thin product must be a multiple of 4, not {}",
        chunks
    );
    #[cfg(not(target_os = "cuda"))]
    if running().len() > 1 {
        let sums = in_closure(|| of_block::<T, M, N, L>(chunks, &x, |at| unpack(load(at))));
        return Tile::from_fn(|[row, column]| sums[row][column]);
    }
    let thread = running().start;
    // SAFETY: the whole block is here with the same `chunks`, as the link step has checked.
    let sums =
        in_closure(|| unsafe { of_lane::<T, P, M, N, L>(thread, chunks, &x, &load, &unpack) });

    // With this padding, the lanes of a warp write to different banks.
    let position = |warp: usize, row: usize, column: usize| (warp * M + row) * (N + 4) + column;
    let of_warps = Memory::<f32>::written(position(WARPS, 0, 0), |data| {
        for i in unrolled(0..M * N / WARP) {
            let (down, across, own) = (i / 4 / (N / 16), i / 4 % (N / 16), i % 4);
            let row = down * 8 + thread % QUAD * 2 + own % 2;
            let column = across * 16 + own / 2 * 8 + thread % WARP / QUAD;
            // SAFETY: the position is in the memory, and no other thread has that sum of this warp.
            unsafe {
                data.add(position(thread / WARP, row, column)).write(sums[down][across][own])
            };
        }
    });
    Tile::from_places(|place| {
        // SAFETY: every warp has written all of its sums before the barrier.
        let of_warp =
            |warp| unsafe { of_warps.data().add(position(warp, place.row, place.column)).read() };
        unrolled(1..WARPS).fold(of_warp(0), |sum, warp| sum + of_warp(warp))
    })
}

/// A lane's sums over its warp's chunks, for each eight rows of `x` and each 16 of `w`.
///
/// # Safety
/// The whole warp must make this call with the same `chunks`, and `thread` must be the caller's.
#[inline(always)]
unsafe fn of_lane<T: Half, P: Copy, const M: usize, const N: usize, const L: usize>(
    thread: usize,
    chunks: usize,
    x: impl Fn([usize; 2]) -> [T; L],
    load: impl Fn([usize; 2]) -> P,
    unpack: impl Fn(P) -> [T; L],
) -> [[[f32; 4]; 2]; 2] {
    const STEP: usize = WARPS * QUAD;
    // The shuffle shows ptxas that the lanes stay together in the loop.
    let warp = platform::shuffle(Shuffle::Index, u32::MAX, (thread / WARP) as u32, 0, 32).0;
    let (lane, mut first) = (thread % WARP, warp as usize % WARPS * QUAD);
    let index = |group: usize, first: usize| [group * 8 + lane / QUAD, first + lane % QUAD];
    let load_step = |loaded: &mut [MaybeUninit<P>; 4], first: usize| {
        if first < chunks {
            unrolled(0..N / 8).for_each(|group| _ = loaded[group].write(load(index(group, first))));
        }
    };
    let (mut sums, mut loaded) = ([[[0.0; 4]; 2]; 2], [[MaybeUninit::zeroed(); 4]; AHEAD]);
    unrolled(0..AHEAD).for_each(|turn| load_step(&mut loaded[turn], first + turn * STEP));
    loop {
        for turn in unrolled(0..AHEAD) {
            if first >= chunks {
                return sums;
            }
            let (mut right, mut left) = ([MaybeUninit::uninit(); 2], [MaybeUninit::uninit(); 4]);
            for group in unrolled(0..M / 8) {
                right[group].write(platform::computed(x(index(group, first))));
            }
            for group in unrolled(0..N / 8) {
                // SAFETY: `load_step` has loaded it, since `first` is below `chunks`.
                left[group].write(unpack(unsafe { loaded[turn][group].assume_init() }));
            }
            // Tensor cores need all lanes, and one that has panicked in a closure is gone. The branch keeps ptxas
            // from interleaving the products with `unpack`, so a kernel that cannot panic does without it.
            #[cfg(target_os = "cuda")]
            if platform::can_panic() && platform::ballot(u32::MAX, true) != u32::MAX {
                platform::exit();
            }
            for i in unrolled(0..L / 4 * (M / 8) * (N / 16)) {
                let (quad, down, across) =
                    (i / (M * N / 128), i / (N / 16) % (M / 8), i % (N / 16));
                // SAFETY: all lanes are here. The chunks were written above, and two of their items are a word.
                unsafe {
                    let word = |chunk: &MaybeUninit<[T; L]>, pair: usize| {
                        transmute_copy(&chunk.assume_init_ref().as_chunks::<2>().0[2 * quad + pair])
                    };
                    let a = from_fn(|i| word(&left[2 * across + i % 2], i / 2));
                    let b = from_fn(|i| word(&right[down], i));
                    multiply_halves_anywhere::<T>(&mut sums[down][across], a, b, lane as u32);
                }
            }
            load_step(&mut loaded[turn], first + AHEAD * STEP);
            first += STEP;
        }
    }
}

/// All sums, on `cpu`, where one thread stands for the block.
#[cfg(not(target_os = "cuda"))]
fn of_block<T: Half, const M: usize, const N: usize, const L: usize>(
    chunks: usize,
    x: impl Fn([usize; 2]) -> [T; L],
    w: impl Fn([usize; 2]) -> [T; L],
) -> [[f32; N]; M] {
    let mut sums = [[0.0; N]; M];
    for chunk in 0..chunks {
        let w: [_; N] = from_fn(|row| w([row, chunk]).map(T::widen));
        for (row, sums) in sums.iter_mut().enumerate() {
            let x = x([row, chunk]).map(T::widen);
            for (sum, w) in sums.iter_mut().zip(&w) {
                *sum += x.iter().zip(w).map(|(x, w)| x * w).sum::<f32>();
            }
        }
    }
    sums
}
