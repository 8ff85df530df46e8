//! Cuts `f32` matrices into three planes of `bf16` that add up to them exactly.
//!
//! That holds only for finite numbers of moderate size, so the cut also finds the [`Range`] of each
//! operand. Kernels that come later read it, and the host never has to wait.

use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::float::Half;
use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::axes::Divisor;
use crate::element::read;

/// The high, the middle and the low bits.
pub const PLANES: usize = 3;

/// Elements in a pack: 16 bytes of each plane.
pub const WIDTH: usize = 8;

/// The magnitudes in an operand, as bits. It starts as zeros, and both fields only grow.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Range {
    /// The largest. Infinity and NaN count as larger than any number.
    largest: u32,
    /// The smallest but for zero, negated.
    smallest_negated: u32,
}

impl Range {
    /// Whether products of planes give the product of matrices with these ranges, over `k` terms.
    #[inline(always)]
    pub fn suit_planes([a, b]: [Self; 2], k: u64) -> bool {
        let exponent = |bits: u32| (bits >> 23) as i32 - 127;
        let high = |range: Self| exponent(range.largest);
        let low = |range: Self| {
            if range.largest == 0 { 0 } else { exponent(range.smallest_negated.wrapping_neg()) }
        };
        let terms = (u64::BITS - k.leading_zeros()) as i32;
        // No plane may round up to infinity or be subnormal, and nor may a product or a sum.
        high(a).max(high(b)) < 127
            && low(a).min(low(b)) >= -100
            && high(a) + high(b) + 2 + terms < 127
            && low(a) + low(b) >= -100
    }
}

/// What to cut. A *line* is a row or a column, whichever is contiguous in the planes.
#[repr(C)]
pub struct Job {
    /// The first element.
    pub source: *const u8,
    /// Bytes from one matrix to the next, from one line to the next, and along a line.
    pub strides: [i64; 3],
    /// Whether lines are contiguous, and aligned to 16 bytes.
    pub vectors: bool,
    /// Elements in a line.
    pub len: u64,
    /// Packs in a line of the planes. What lies past `len` becomes zero.
    pub packs_per_line: Divisor,
    /// Lines in a matrix.
    pub lines: Divisor,
    /// Packs in all matrices.
    pub packs: u64,
    /// `[matrix][plane][line][packs_per_line]` of 16 bytes each.
    pub planes: *mut [u32; 4],
    /// Zeroed before the launch.
    pub range: *mut Range,
}

/// Cuts A and B in one launch, which counts where they are small. The grid has a row for each.
///
/// # Safety
/// The jobs must describe valid arrays, and the blocks have [`THREADS`].
#[inline(always)]
pub unsafe fn run(jobs: &[Job; 2]) {
    let job = &jobs[thread::block_idx_y() as usize % 2];
    let threads = u64::from(thread::grid_dim_x()) * u64::from(THREADS);
    let (mut range, mut pack) = ([0; 2], crate::global_thread());
    while pack < job.packs {
        let (all_lines, part) = job.packs_per_line.split(pack);
        let ((matrix, line), start) = (job.lines.split(all_lines), part * WIDTH as u64);
        let offset = matrix as i64 * job.strides[0]
            + line as i64 * job.strides[1]
            + start as i64 * job.strides[2];
        let plane_size = job.lines.get() * job.packs_per_line.get();
        let place = pack + matrix * (PLANES as u64 - 1) * plane_size;
        // SAFETY: only elements inside the line are read, and this thread alone has `place`.
        unsafe {
            let first = job.source.wrapping_offset(offset as isize);
            let left = job.len.saturating_sub(start);
            let mut rest: [f32; WIDTH] = match job.vectors && left >= WIDTH as u64 {
                true => vector::load(first.cast()),
                false => core::array::from_fn(|i| {
                    if (i as u64) < left { read(first, job.strides[2], i as u32) } else { 0.0 }
                }),
            };
            let magnitudes = rest.map(|value| value.to_bits() & (u32::MAX >> 1));
            range = magnitudes
                .into_iter()
                .fold(range, |all, bits| join(all, [bits, bits.wrapping_neg()]));
            for plane in 0..PLANES as u64 {
                vector::store(
                    job.planes.add((place + plane * plane_size) as usize),
                    [take_plane(&mut rest)],
                );
            }
        }
        pack += threads;
    }
    // SAFETY: the whole warp is here.
    unsafe { widen_range(job.range, range) };
}

/// Rounds `values` to `bf16`, and leaves in them what that missed. The subtraction is exact.
#[inline(always)]
fn take_plane(values: &mut [f32; WIDTH]) -> [u32; WIDTH / 2] {
    core::array::from_fn(|i| {
        let pair = bf16::narrow_pair(values[2 * i], values[2 * i + 1]);
        values[2 * i] -= f32::from_bits(pair << 16);
        values[2 * i + 1] -= f32::from_bits(pair & 0xffff_0000);
        pair
    })
}

#[inline(always)]
fn join(a: [u32; 2], b: [u32; 2]) -> [u32; 2] {
    [a[0].max(b[0]), a[1].max(b[1])]
}

#[inline(always)]
unsafe fn widen_range(range: *mut Range, own: [u32; 2]) {
    let of_warp = warp::reduce_groups(own, warp::WARP_SIZE, join);
    if warp::lane_id() == 0 {
        for i in 0..2 {
            // SAFETY: one of the range's two fields.
            let field = unsafe { AtomicU32::from_ptr(range.cast::<u32>().add(i)) };
            // Nearly every warp has nothing new, and atomics on one address take turns.
            if of_warp[i] > field.load(Ordering::Relaxed) {
                field.fetch_max(of_warp[i], Ordering::Relaxed);
            }
        }
    }
}
