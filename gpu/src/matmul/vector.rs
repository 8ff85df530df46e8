//! A matrix times a vector, on either side. Memory is the limit, so each element of the matrix goes
//! straight to the one thread that needs it, in packs of 16 bytes.
//!
//! A block takes one piece: some results, over some of K. Its threads form a rectangle, whose rows
//! run along the matrix's faster axis.

use core::array::from_fn;

use ferrokern_std::prelude::*;
use ferrokern_std::warp::WARP_SIZE;

use super::{Factor, Operand, Target, Tiling};
use crate::THREADS;
use crate::access::{load_pack, read};
use crate::element::Element;

/// Packs of the matrix that a thread has in flight along K, where as many of the vector go with them.
pub const ALONG: usize = 4;
/// The same across K.
pub const ACROSS: usize = 8;

const MAX_LANES: usize = 16;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The operand with a row or column for each result.
    pub matrix: Operand,
    /// The other one.
    pub vector: Operand,
    /// The results, or the accumulators. Each is a row of its own.
    pub c: Target,
    /// For the matrix and the vector: whether it consists of aligned packs along its faster axis.
    pub packs: [bool; 2],
    /// The base-two logarithm of the threads in a row of the rectangle.
    pub width_log2: u32,
    /// Its columns count through the results.
    pub tiling: Tiling,
    /// Whether to write accumulators, rather than round them to the operands' type.
    pub keeps_sums: bool,
}

/// The dynamic shared memory that a block needs.
pub const fn shared_bytes<T: Factor>() -> usize {
    THREADS as usize * 16 / size_of::<T>() * size_of::<T::Accumulator>()
}

/// The blocks that a multiprocessor holds at once. Left to itself, ptxas would make room for more,
/// by keeping a single load in flight.
pub const fn resident_blocks(element_size: usize) -> u32 {
    if element_size == 1 { 2 } else { 3 }
}

/// `ALONG_K` says whether K is the matrix's faster axis. If so, a row of threads shares a result.
/// Otherwise a column of threads shares a pack of results.
///
/// # Safety
/// The job must describe valid arrays of `T`. The grid must have a block for each piece, with
/// [`shared_bytes`].
#[inline(always)]
pub unsafe fn run<const ALONG_K: bool, T: Factor>(job: &Job) {
    let (piece, thread) = (job.tiling.piece(thread::block_idx_x()), thread::thread_idx_x());
    let (width, height) = (1 << job.width_log2, THREADS >> job.width_log2);
    let (x, y) = (thread & (width - 1), thread >> job.width_log2);
    let (lanes, column) = (T::LANES as u32, u64::from(piece.column));
    let (first, results, k) = match ALONG_K {
        true => (column * u64::from(height) + u64::from(y), 1, x * lanes),
        false => ((column * u64::from(width) + u64::from(x)) * u64::from(lanes), lanes, y),
    };
    let count = job.matrix.outer.saturating_sub(first).min(results.into()) as u32;
    let k = piece.k_start + u64::from(k);
    let (matrix, vector) = (job.matrix.at(piece.batch, first, k), job.vector.at(piece.batch, 0, k));
    let left = if count > 0 { piece.k_end as i64 - k as i64 } else { 0 };

    // SAFETY: `count` results have `left` elements of K from there on. Every thread gets to the
    // sums, and one for each result goes on to write it.
    unsafe {
        let sums = match ALONG_K {
            true => {
                let (own, lanes) = (along_k::<T>(job, matrix, vector, left), width.min(WARP_SIZE));
                let of_warp = warp::reduce_groups(own, lanes, Element::plus);
                add_up::<T>([of_warp; _], 1, x / WARP_SIZE, [width / WARP_SIZE, WARP_SIZE])
            }
            false => {
                let sums = across_k::<T>(job, matrix, vector, left, count);
                add_up::<T>(sums, T::LANES, y, [height, width])
            }
        };
        for lane in 0..results {
            if lane < count && (if ALONG_K { x } else { y }) == 0 {
                let (result, sum) = (first + u64::from(lane), sums[lane as usize]);
                match job.keeps_sums {
                    false => job.c.at::<T>(piece.target, result, 0).write(sum.cast()),
                    true => job.c.at::<T::Accumulator>(piece.target, result, 0).write(sum),
                }
            }
        }
    }
}

type Sums<T> = [<T as Factor>::Accumulator; MAX_LANES];

/// Reads a pack, of which only `count` elements are there. The rest are zeros.
#[inline(always)]
unsafe fn load_some<T: Element>(first: *const u8, stride: i64, count: i64) -> T::Pack {
    T::pack(|lane| match (lane as i64) < count {
        // SAFETY: the caller's promise.
        true => unsafe { read(first, stride, lane as u32) },
        false => T::ZERO,
    })
}

/// The thread's share of one result.
#[inline(always)]
unsafe fn along_k<T: Factor>(
    job: &Job,
    matrix: *const u8,
    vector: *const u8,
    len: i64,
) -> T::Accumulator {
    let (step, mut k) = ((T::LANES as i64) << job.width_log2, 0);
    let dot = |sum, a: T::Pack, b: T::Pack| {
        let terms = a.as_ref().iter().zip(b.as_ref());
        terms.fold(sum, |sum, (a, b)| T::accumulate(a.cast(), b.cast(), sum))
    };
    let mut sum = T::Accumulator::ZERO;
    // SAFETY: only elements below `len` are read, and only aligned ones as packs.
    unsafe {
        while job.packs == [true; 2] && k + (ALONG as i64 - 1) * step + T::LANES as i64 <= len {
            let load = |first: *const u8, i: usize| {
                load_pack::<T>(first.add((k + i as i64 * step) as usize * size_of::<T>()))
            };
            let round: [_; ALONG] = from_fn(|i| (load(matrix, i), load(vector, i)));
            sum = round.into_iter().fold(sum, |sum, (a, b)| dot(sum, a, b));
            k += ALONG as i64 * step;
        }
        while k < len {
            let load = |first: *const u8, stride: i64| {
                load_some::<T>(first.offset((k * stride) as isize), stride, len - k)
            };
            let (a, b) = (load(matrix, job.matrix.k_stride), load(vector, job.vector.k_stride));
            sum = dot(sum, a, b);
            k += step;
        }
    }
    sum
}

/// The thread's share of `count` neighbouring results.
#[inline(always)]
unsafe fn across_k<T: Factor>(
    job: &Job,
    matrix: *const u8,
    vector: *const u8,
    len: i64,
    count: u32,
) -> Sums<T> {
    let (step, mut k) = (i64::from(THREADS >> job.width_log2), 0);
    let mut sums = [T::Accumulator::ZERO; MAX_LANES];
    let mut add = |pack: T::Pack, factor: T| {
        for lane in 0..T::LANES {
            sums[lane] = T::accumulate(pack.as_ref()[lane].cast(), factor.cast(), sums[lane]);
        }
    };
    // SAFETY: only elements below `len` and `count` are read, and only aligned ones as packs.
    unsafe {
        let row = |k: i64| matrix.offset((k * job.matrix.k_stride) as isize);
        let factor = |k: i64| vector.offset((k * job.vector.k_stride) as isize).cast::<T>().read();
        while job.packs[0] && count == T::LANES as u32 && k + (ACROSS as i64 - 1) * step < len {
            let round: [_; ACROSS] = from_fn(|i| {
                (load_pack::<T>(row(k + i as i64 * step)), factor(k + i as i64 * step))
            });
            round.into_iter().for_each(|(pack, factor)| add(pack, factor));
            k += ACROSS as i64 * step;
        }
        while k < len {
            add(load_some::<T>(row(k), job.matrix.outer_stride, count.into()), factor(k));
            k += step;
        }
    }
    sums
}

/// Adds the first `lanes` sums of a group's `members`, which lie `spacing` threads apart, in its
/// first member.
#[inline(always)]
unsafe fn add_up<T: Factor>(
    mut sums: Sums<T>,
    lanes: usize,
    member: u32,
    [members, spacing]: [u32; 2],
) -> Sums<T> {
    let own = shared::dynamic_shared_mem::<T::Accumulator>();
    let slot = |later: u32, lane: usize| {
        own.wrapping_add(lane * THREADS as usize + (thread::thread_idx_x() + later) as usize)
    };
    let mut half = members / 2;
    while half > 0 {
        // SAFETY: each slot is written once, before the barrier after which it is read.
        unsafe {
            if (half..2 * half).contains(&member) {
                (0..lanes).for_each(|lane| slot(0, lane).write(sums[lane]));
            }
            thread::sync_threads();
            for lane in 0..lanes {
                if member < half {
                    sums[lane] = sums[lane].plus(slot(half * spacing, lane).read());
                }
            }
        }
        half /= 2;
    }
    sums
}
