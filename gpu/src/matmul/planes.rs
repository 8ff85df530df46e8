//! Cuts `f32` matrices into three planes of `bf16` that add up to them exactly, apart from a scale.
//!
//! The scale makes every subnormal number normal, so no value is too small. Infinity and NaN go to the low
//! plane, which is multiplied only by the other operand's high one: a middle or low part may be zero, or have
//! the wrong sign. The high plane then has 1 or -1, in case the other factor is infinite too.
//!
//! Finite values can be too large, so the cut also finds the largest of each operand. Kernels that come later
//! read that, and the host never has to wait.

use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::float::Half;
use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::access::read;
use crate::axes::Divisor;

/// The high, the middle and the low bits.
pub const PLANES: usize = 3;

/// Elements in a pack: 16 bytes of each plane.
pub const WIDTH: usize = 8;

/// The planes hold the values times two to this power.
const SCALE_LOG2: i32 = 24;
const SCALE: f32 = (1 << SCALE_LOG2) as f32;
/// What a product of planes must be multiplied by.
pub const UNSCALE: f32 = 1.0 / (SCALE * SCALE);

/// Whether planes give the product of matrices over `k` terms, whose `largest` finite magnitudes have these bits.
#[inline(always)]
pub fn suit_planes(largest: [u32; 2], k: u64) -> bool {
    let [a, b] = largest.map(|bits| (bits >> 23) as i32 - 127 + SCALE_LOG2);
    let terms = (u64::BITS - k.leading_zeros()) as i32;
    // No plane may round up to infinity, and nor may a product or a sum.
    a.max(b) < 127 && a + b + 2 + terms < 127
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
    /// The bits of the largest finite magnitude. They are zeroed before the launch.
    pub largest: *mut u32,
}

/// Cuts A and B in one launch, which counts where they are small. The grid has a row for each.
///
/// # Safety
/// The jobs must describe valid arrays, and the blocks have [`THREADS`].
#[inline(always)]
pub unsafe fn run(jobs: &[Job; 2]) {
    let job = &jobs[thread::block_idx_y() as usize % 2];
    let threads = u64::from(thread::grid_dim_x()) * u64::from(THREADS);
    let (mut largest, mut pack) = (0, crate::global_thread());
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
            let values: [f32; WIDTH] = match job.vectors && left >= WIDTH as u64 {
                true => vector::load(first.cast()),
                false => core::array::from_fn(|i| {
                    if (i as u64) < left { read(first, job.strides[2], i as u32) } else { 0.0 }
                }),
            };
            let finite = values.map(|value| if value.is_finite() { value.abs() } else { 0.0 });
            largest = finite.map(f32::to_bits).into_iter().fold(largest, u32::max);
            let parts = values.map(cut);
            for plane in 0..PLANES {
                let pair =
                    |i: usize| bf16::narrow_pair(parts[2 * i][plane], parts[2 * i + 1][plane]);
                let target = job.planes.add((place + plane as u64 * plane_size) as usize);
                vector::store(target, [core::array::from_fn(pair)]);
            }
        }
        pack += threads;
    }
    // SAFETY: the whole warp is here.
    unsafe { report(job.largest, largest) };
}

/// The parts of `value` in each plane. Both subtractions are exact.
#[inline(always)]
fn cut(value: f32) -> [f32; PLANES] {
    let rounded = |part: f32| f32::from_bits(bf16::narrow_pair(0.0, part));
    let scaled = value * SCALE;
    let high = rounded(scaled);
    let middle = rounded(scaled - high);
    match value.is_finite() {
        true => [high, middle, scaled - high - middle],
        false => [1f32.copysign(value), 0.0, value],
    }
}

/// # Safety
/// The whole warp must make this call, and `largest` must be valid.
#[inline(always)]
unsafe fn report(largest: *mut u32, own: u32) {
    let of_warp = warp::reduce_groups(own, warp::WARP_SIZE, u32::max);
    // SAFETY: the caller guarantees the word, to which all accesses are atomic.
    let largest = unsafe { AtomicU32::from_ptr(largest) };
    // Nearly every warp has nothing new, and atomics on one address take turns.
    if warp::lane_id() == 0 && of_warp > largest.load(Ordering::Relaxed) {
        largest.fetch_max(of_warp, Ordering::Relaxed);
    }
}
