//! Seeded inputs, which favour the places where a math function is hard to get right.

use std::f64::consts::{FRAC_PI_2, LN_2, SQRT_2};

use ferrokern_std::GpuFloat;
use ferrokern_std::random::Philox;

/// The exponent of the largest float, and the number of bits in the significand.
fn format<F>() -> (f64, f64) {
    if size_of::<F>() == 4 { (128.0, 24.0) } else { (1024.0, 53.0) }
}

/// Values of both signs that C99's Annex F names, or at which a format ends.
pub fn specials<F: GpuFloat>() -> Vec<F> {
    let single = [f32::from_bits(1), f32::MIN_POSITIVE, 1f32.next_down(), 1f32.next_up(), f32::MAX];
    let double = [f64::from_bits(1), f64::MIN_POSITIVE, 1f64.next_down(), 1f64.next_up(), f64::MAX];
    let odd = [2f64.powi(24) - 1.0, 2f64.powi(53) - 1.0];
    // No f64 is closer to a multiple of π/2.
    let hardest_angle = 6381956970095103.0 * 2f64.powi(797);
    let others = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, hardest_angle, f64::INFINITY, f64::NAN];
    let sizes = single.map(f64::from).into_iter().chain(double).chain(odd).chain(others);
    sizes.flat_map(|size| [size, -size]).map(F::narrow_f64).collect()
}

fn between(random: &mut Philox, low: f64, high: f64) -> f64 {
    // The second draw fills the low bits of a result near zero.
    (high - low).mul_add(random.uniform(), low) + random.uniform::<f64>() * (high - low) * 1e-16
}

fn either_sign(random: &mut Philox, size: f64) -> f64 {
    if random.next_u32() & 1 == 0 { size } else { -size }
}

/// Every binade from `2^low` to `2^high` is equally likely.
fn of_any_size(random: &mut Philox, low: f64, high: f64) -> f64 {
    let size = libm::scalbn(between(random, 1.0, 2.0), between(random, low, high).floor() as i32);
    either_sign(random, size)
}

pub fn one<F: GpuFloat>(random: &mut Philox) -> F {
    let (top, digits) = format::<F>();
    let nearby = 1.0 + of_any_size(random, -digits - 2.0, -2.0);
    let whole = of_any_size(random, 0.0, 8.0).trunc();
    F::narrow_f64(match random.next_u32() % 10 {
        0 => of_any_size(random, -top - digits, top),
        1 => of_any_size(random, -digits, digits),
        2 | 3 => of_any_size(random, -4.0, 5.0),
        4 => between(random, -2.0, 2.0),
        5 => between(random, -1.1 * top, 1.1 * top),
        // Zeros, poles, and the points at which a range reduction or a formula changes.
        6 => nearby * whole / [1.0, 2.0, 8.0][random.next_u32() as usize % 3],
        7 => nearby * whole * [LN_2 / 4.0, LN_2 / 2.0, SQRT_2][random.next_u32() as usize % 3],
        8 => nearby * of_any_size(random, 0.0, digits - 8.0).trunc() * FRAC_PI_2 / 2.0,
        // The thresholds of overflow and underflow.
        _ => {
            either_sign(random, nearby)
                * [top, top * LN_2, (top * LN_2).sqrt()][random.next_u32() as usize % 3]
        }
    })
}

pub fn two<F: GpuFloat>(random: &mut Philox) -> (F, F) {
    let (top, digits) = format::<F>();
    let x = one::<F>(random);
    match random.next_u32() % 5 {
        0 => (x, one(random)),
        1 => (x, F::narrow_f64(x.into() * of_any_size(random, -3.0, 3.0))),
        2 => (x, F::narrow_f64(of_any_size(random, 0.0, 7.0).trunc())),
        // Powers over the whole range, which magnify the logarithm's error most for a base near 1.
        kind => {
            let base = if kind == 3 { x.abs() } else { F::narrow_f64(between(random, 0.5, 2.0)) };
            let octaves = between(random, -top - digits, top + 1.0);
            (base, F::narrow_f64(octaves / base.into().log2()))
        }
    }
}
