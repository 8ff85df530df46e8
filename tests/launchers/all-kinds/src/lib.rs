mod derived;
mod settings;

use ferrokern_std::atomic::{AtomicBF16, AtomicF16, AtomicU32, Ordering::Relaxed};
use ferrokern_std::hopper::tma::{Box2d, InputMap, OutputMap};
use ferrokern_std::prelude::*;
use ferrokern_std::{Constant, Plain, bf16};
use settings::Settings;

/// Each kind of value, under names that a launcher has trouble with.
///
/// ```
/// this is not Rust
/// ```
#[kernel]
pub fn values(
    stream: usize,
    config: bf16,
    r#type: [[i8; 2]; 1],
    config_: u128,
    settings: Constant<Settings>,
    out: Output<f64>,
) {
    let offset = if settings.negate { -settings.offset } else { settings.offset };
    let all = [stream as f64, config.to_f64(), r#type[0][1].into(), config_ as f64, offset];
    for (i, slot) in out {
        *slot = all[i];
    }
}

#[kernel(T = [f32, i64])]
pub fn copy<T: Plain>(x: View<T, 2>, out: Output<T, 2>) {
    for (index, slot) in out.indexed() {
        *slot = x[index];
    }
}

#[kernel]
pub fn scale_float8(x: &[f8e5m2], factor: f8e4m3, out: Output<f8e4m3>) {
    for (i, slot) in out {
        *slot = f8e4m3::narrow_saturating(x[i].widen() * factor.widen());
    }
}

#[kernel]
pub fn count_threads(count: &[AtomicU32]) {
    count[0].fetch_add(1, Relaxed);
}

#[kernel]
pub fn count_in_halves(half: &[AtomicF16], brain: &[AtomicBF16]) {
    half[0].fetch_add(f16::ONE, Relaxed);
    brain[0].fetch_add(bf16::ONE, Relaxed);
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Point {
    x: f32,
    y: f32,
}

// SAFETY: it is two floats.
unsafe impl Plain for Point {}

#[kernel]
pub fn areas(points: &[Point], out: Output<f32>) {
    for (i, slot) in out {
        *slot = points[i].x * points[i].y;
    }
}

#[kernel]
pub fn offsets(settings: &[Settings], out: Output<f64>) {
    for (i, slot) in out {
        *slot = settings[i].offset;
    }
}

/// # Safety
/// It must be one thread, with room for one value.
#[kernel]
pub unsafe fn poke(value: u8, out: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe { out.write(value + 1) };
}

#[kernel]
pub fn pairs(letter: char, out: Output<(u8, u32)>) {
    for (_, slot) in out {
        *slot = (0, letter.into());
    }
}

#[kernel]
pub fn optional(
    scale: Option<View<f32, 2>>,
    points: Option<&[Point]>,
    count: Option<&[AtomicU32]>,
    out: Output<f32>,
) {
    for (i, slot) in out {
        *slot = scale.map_or(1.0, |it| it[[0, i]]) * points.map_or(1.0, |it| it[i].y);
        if let Some(count) = count {
            count[0].fetch_add(1, Relaxed);
        }
    }
}

#[kernel]
pub fn map_shapes(
    x: InputMap<f32, 2, Box2d<8, 4>>,
    y: Option<OutputMap<f32, 2, Box2d<8, 4>>>,
    out: Output<[usize; 2]>,
) {
    for (i, slot) in out {
        *slot = [x.shape(), y.map_or([0; 2], |y| y.shape())][i];
    }
}

#[kernel(N = [8, 64], block = N, shared_bytes = 4 * N)]
pub fn stated<const N: u32>(out: Output<u32>) {
    for (i, slot) in out {
        *slot = [thread::block_dim().x, shared::dynamic_shared_bytes()][i];
    }
}

#[kernel]
pub fn row_sums(x: View<f32, 2>, out: Groups<f32, 4>) {
    for group in out {
        let row = x.row(group.index());
        let sum = group.sum_of(0..row.len(), |k| row[[k]]);
        group.set(sum);
    }
}

#[kernel]
pub fn diagonal(values: &[f32], out: Scatter<f32, 2>) {
    for i in thread::grid_stride(values.len()) {
        out.set([i, i], values[i]);
    }
}

#[kernel]
pub fn multiply(
    mut a: Operands<f16, 2, Shape2<64, 16>>,
    mut b: Operands<f16, 2, Shape2<16, 16>>,
    out: Products<f32, 2, Shape2<64, 16>>,
) {
    for out in out {
        let [row, column] = out.origin();
        out.store(&a.load([row, 0]).times(&b.load([0, column])));
    }
}

/// Rust reorders the tuple, and its `Option`s have no tag of their own.
#[kernel]
pub fn composites(
    scale: Option<f32>,
    parts: (Option<core::num::NonZeroU8>, f64, Option<char>, [Option<bool>; 2]),
    out: Output<f64>,
) {
    let (byte, float, letter, flags) = parts;
    let [first, second] = flags.map(|flag| flag.map_or(-1.0, f64::from));
    let byte = byte.map_or(0.0, |it| it.get().into());
    let letter = letter.map_or(-1.0, |it| u32::from(it).into());
    let all = [scale.map_or(-1.0, f64::from), byte, float, letter, first, second];
    for (i, slot) in out {
        *slot = all[i];
    }
}

/// # Safety
/// There is no condition: it follows neither pointer.
#[kernel]
pub unsafe fn are_null(a: *const f32, b: *mut f32, out: Output<bool>) {
    for (i, slot) in out {
        *slot = [a.is_null(), b.is_null()][i];
    }
}

#[kernel(tune(N = [1, 2], NEGATE = [false, true]))]
pub fn constants<const N: usize, const NEGATE: bool>(out: Output<i32>) {
    for (_, slot) in out {
        *slot = if NEGATE { -(N as i32) } else { N as i32 };
    }
}
