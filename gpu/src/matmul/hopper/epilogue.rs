//! A warp's sums on their way to C.
//!
//! Writing a tile takes as long as several steps of K, in which the tensor cores would stand
//! still. So the sums are only rounded into spare registers, and go out one box at a time during
//! the next tile's first steps.

use core::marker::PhantomData;

use ferrokern_std::float::Half;
use ferrokern_std::hopper::tma::{self, Corner};
use ferrokern_std::hopper::warpgroup;
use ferrokern_std::{vector, warp};

use super::half::ResultMap;
use super::{CONSUMERS, OUTPUT_ROWS, SLAB, Shape};
use crate::element::Element;
use crate::matmul::{Bias, Target};

const ROW_BYTES: u32 = SLAB * 2;
const BOX_BYTES: u32 = OUTPUT_ROWS * ROW_BYTES;

/// Each warp has two buffers: it fills one while the copy engine reads the other.
pub const SHARED_BYTES: u32 = 4 * CONSUMERS * 2 * BOX_BYTES;

/// A thread's pairs of values in one box.
const PAIRS: usize = (OUTPUT_ROWS * SLAB / 2 / warp::WARP_SIZE) as usize;
const MAX_BOXES: usize = 4;

pub struct Epilogue<'a, S, T> {
    /// Without one, no sums may be taken.
    map: Option<ResultMap<'a, T>>,
    buffers: *mut u8,
    /// The offset of the buffer to fill next.
    buffer: u32,
    /// The boxes still to write, the next one first.
    boxes: [[u32; PAIRS]; MAX_BOXES],
    left: u32,
    corner: Corner,
    shape: PhantomData<S>,
}

impl<'a, S: Shape, T: Half + Element> Epilogue<'a, S, T> {
    const BOXES: usize = (S::TILE.n / SLAB) as usize;

    #[inline(always)]
    pub fn new(map: Option<ResultMap<'a, T>>, shared: *mut u8, warp: u32) -> Self {
        Self {
            map,
            buffers: shared.wrapping_add((warp * 2 * BOX_BYTES) as usize),
            buffer: 0,
            boxes: [[0; PAIRS]; MAX_BOXES],
            left: 0,
            corner: [0; 3],
            shape: PhantomData,
        }
    }

    /// Takes over the warp's rows, which start at `corner` of C, and adds the bias to them.
    ///
    /// # Safety
    /// The whole warp must make this call, and there must be a map. A bias that is given must be a
    /// valid array of `T`.
    #[inline(always)]
    pub unsafe fn take(&mut self, corner: Corner, sums: &[f32], bias: &Bias) {
        // SAFETY: the caller's promise.
        unsafe { self.write_all() };
        let pairs = self.boxes.as_flattened_mut().iter_mut().zip(sums.as_chunks().0);
        if bias.is_given() {
            // A thread has two neighbouring columns out of every eight, in each of two rows.
            let own = corner[0] + warp::lane_id() % 4 * 2;
            for (i, (pair, &[first, second])) in pairs.enumerate() {
                // SAFETY: the bias is given, and the caller guarantees that it is valid.
                let term = |next| unsafe { bias.at::<T, f32>(own + i as u32 / 2 * 8 + next) };
                *pair = T::narrow_pair(first + term(0), second + term(1));
            }
        } else {
            for (pair, &[first, second]) in pairs {
                *pair = T::narrow_pair(first, second);
            }
        }
        (self.corner, self.left) = (corner, Self::BOXES as u32);
    }

    /// Writes one box, if any is left.
    ///
    /// # Safety
    /// The whole warp must make this call.
    #[inline(always)]
    pub unsafe fn write_some(&mut self) {
        if self.left == 0 {
            return;
        }
        let lane = warp::lane_id();
        let buffer = self.buffers.wrapping_add(self.buffer as usize);
        // Only the lane that started the stores can wait for them.
        tma::wait_for_reads::<1>();
        warp::sync_warp(u32::MAX);
        let row = lane % OUTPUT_ROWS;
        for (i, &pairs) in self.boxes[0].as_chunks().0.iter().enumerate() {
            // The copy engine's swizzle moves each 16 bytes of a row by the row's number.
            let chunk = (2 * i as u32 + lane / OUTPUT_ROWS) ^ (row % 8);
            // SAFETY: the lanes' rows tile 16 columns of a buffer that nothing reads any more.
            unsafe {
                warpgroup::store_matrices(
                    buffer.add((row * ROW_BYTES + chunk * 16) as usize),
                    pairs,
                )
            };
        }
        tma::fence();
        warp::sync_warp(u32::MAX);
        if lane == 0 {
            let [column, row, matrix] = self.corner.map(u32::cast_signed);
            // SAFETY: boxes are left only after `take`, which needs a map. The buffer was just
            // written and fenced, and is waited for before its next use.
            unsafe { self.map.unwrap_unchecked().store([matrix, row, column], buffer.cast()) };
        }
        // Registers cannot be indexed at run time, so the boxes move up instead.
        for i in 1..Self::BOXES {
            self.boxes[i - 1] = self.boxes[i];
        }
        self.corner[0] += SLAB;
        self.buffer ^= BOX_BYTES;
        self.left -= 1;
    }

    #[inline(always)]
    unsafe fn write_all(&mut self) {
        while self.left > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.write_some() };
        }
    }

    /// # Safety
    /// The whole warp must make this call, before it ends.
    #[inline(always)]
    pub unsafe fn finish(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { self.write_all() };
        tma::wait_for_reads::<0>();
    }
}

/// Writes the warp's rows unrounded, straight from registers.
///
/// # Safety
/// `partials` must have room for them at `corner`.
#[inline(always)]
pub unsafe fn write_partials(partials: &Target, [column, row, matrix]: Corner, sums: &[f32]) {
    let lane = warp::lane_id();
    let rows = [0, 8].map(|down| {
        partials.at::<f32>(matrix, (row + down + lane / 4).into(), (column + lane % 4 * 2).into())
    });
    for (i, &pair) in sums.as_chunks::<2>().0.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { vector::store(rows[i % 2].add(i / 2 * 8), pair) };
    }
}
