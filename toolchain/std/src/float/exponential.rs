//! `exp` and `tanh` for `f32`, without branches.
//!
//! libm's versions take a different path for each range of input. A warp runs all of those paths
//! in turn, which makes `tanh` eight times slower than memory; and a CPU cannot vectorise them.

use core::f32::consts::LOG2_E;

/// ln 2 in two parts. The first is so short that its product with any exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

/// Adding this leaves a number's nearest integer in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

/// `n` and `e^r - 1`, where `x = n ln 2 + r` and `r` is as small as it can be.
#[inline(always)]
fn reduce(x: f32) -> (i32, f32) {
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = x - n * LN_2_HIGH - n * LN_2_LOW;
    let taylor = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 1.0 / 2.0];
    let tail = taylor.into_iter().fold(1.0 / 5040.0, |sum, factor| sum * r + factor);
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, r + r * r * tail)
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Beyond these bounds the result is zero or infinite anyway. NaN passes through.
    let (n, excess) = reduce(x.clamp(-104.0, 89.0));
    // Two factors reach the subnormals and the largest exponent, which one cannot.
    (1.0 + excess) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (n, excess) = reduce(2.0 * x.abs().clamp(0.0, 10.0));
    let scale = power_of_two(n);
    let grown = scale * excess + (scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

#[cfg(test)]
mod tests {
    fn assert_close(ours: fn(f32) -> f32, exact: fn(f64) -> f64) {
        let edges = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, 88.72283, 88.72284, -103.97208];
        for x in (0..=u32::MAX).step_by(1021).map(f32::from_bits).chain(edges) {
            let (found, expected) = (ours(x), exact(x.into()));
            let allowed =
                2.0 * f64::from(f32::EPSILON) * expected.abs() + f64::from(f32::from_bits(1));
            let is_right = match expected as f32 {
                rounded if rounded.is_nan() => found.is_nan(),
                rounded if rounded.is_infinite() || x == 0.0 => {
                    found.to_bits() == rounded.to_bits()
                }
                _ => (f64::from(found) - expected).abs() <= allowed,
            };
            assert!(is_right, "at {x:e}: {found:e}, not {expected:e}");
        }
    }

    #[test]
    fn exp_is_within_two_epsilons() {
        assert_close(super::exp, libm::exp);
    }

    #[test]
    fn tanh_is_within_two_epsilons() {
        assert_close(super::tanh, libm::tanh);
    }
}
