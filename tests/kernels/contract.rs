//! What a signature tells a caller.

use core::ops::{Add, Mul};

use ferrokern_std::atomic::{AtomicU32, Ordering::Relaxed};
use ferrokern_std::prelude::*;

#[kernel(R = [1, 4])]
pub fn shift<const R: usize>(x: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = x[(i + R) % x.len()];
    }
}

const LARGE: i32 = 1000;

/// `T` and `D` follow from the array, and the others do not.
#[kernel(T = [i32, i64], D = [2, 3], STEP = [-1, 1, LARGE], TWICE = [false, true])]
pub fn fill<T: Plain + From<i32>, const D: usize, const STEP: i32, const TWICE: bool>(
    out: Output<[T; D]>,
) {
    for (_, slot) in out {
        *slot = [T::from(if TWICE { 2 * STEP } else { STEP }); D];
    }
}

#[kernel(N = [2, 3])]
pub fn count_weights<const N: usize>(weights: [f32; N], out: Output<usize>) {
    for (_, slot) in out {
        *slot = weights.len();
    }
}

#[kernel(LETTER = ['a', 'z'])]
pub fn spell<const LETTER: char>(out: Output<u32>) {
    for (_, slot) in out {
        *slot = LETTER.into();
    }
}

#[kernel(T = [f32, f64])]
pub fn affine<T: Plain + Add<Output = T> + Mul<Output = T>>(
    x: &[T],
    scale: Option<View<T, 1>>,
    bias: Option<&[T]>,
    out: Output<T>,
) {
    for (i, slot) in out {
        let scaled = scale.map_or(x[i], |scale| x[i] * scale[[i]]);
        *slot = bias.map_or(scaled, |bias| scaled + bias[i]);
    }
}

#[repr(C)]
pub struct Point {
    x: f32,
    y: f32,
}

/// Sums what is there, and counts the launch if it can.
#[kernel]
pub fn survey(
    points: Option<&[Point]>,
    grid_points: Option<View<Point, 2>>,
    mask: Option<&[bool]>,
    launches: Option<&[AtomicU32]>,
    out: Output<[f32; 3]>,
) {
    for (_, slot) in out {
        slot[0] = points.map_or(-1.0, |all| all.iter().map(|point| point.x).sum());
        slot[1] = grid_points.map_or(-1.0, |all| all.get([0, 0]).map_or(0.0, |point| point.y));
        slot[2] = mask.map_or(-1.0, |all| all.iter().map(|&is_set| f32::from(is_set)).sum());
        if let Some(launches) = launches {
            launches[0].fetch_add(1, Relaxed);
        }
    }
}

type Pixel = [u8; 3];

#[kernel]
pub fn count_pixels(block: usize, image: &[Pixel], out: Output<usize>) {
    for (_, slot) in out {
        *slot = image.len() / block;
    }
}

/// Reverses each run of `N` elements, of which `x` must have a whole number.
#[kernel(T = [u8, f64], N = [4, 96], block = N, shared_bytes = N * size_of::<T>())]
pub fn reverse_runs<T: Plain, const N: usize>(x: &[T], out: Output<T>) {
    let (run, lane) = (shared::dynamic_shared_mem::<T>(), thread::thread_idx_x() as usize);
    for (i, slot) in out {
        // SAFETY: the signature gives a block `N` threads and room for `N` values, and each
        // thread reads only after the barrier that follows all writes.
        *slot = unsafe {
            run.add(lane).write(x[i]);
            thread::sync_threads();
            run.add(N - 1 - lane).read()
        };
    }
}

const HEIGHT: usize = 3;

#[kernel(block = (8, HEIGHT), shared_bytes = 60 << 10)]
pub fn describe_launch(out: Output<[u32; 4], 2>) {
    let block = thread::block_dim();
    for (_, slot) in out {
        *slot = [block.x, block.y, block.z, shared::dynamic_shared_bytes()];
    }
}

#[kernel(T = [f32, f64])]
pub fn count_bytes<T: Plain>(x: Option<&[T]>, out: Output<usize>) {
    for (_, slot) in out {
        *slot = x.map_or(0, size_of_val);
    }
}
