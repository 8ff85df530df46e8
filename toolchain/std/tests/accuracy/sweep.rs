//! The worst error of a unary function over every `f32`.

use std::array::from_fn;

use crate::reference::single_error;
use crate::{Case, Worst};

/// The number of consecutive floats that are measured together.
const RUN: usize = 512;

/// The exact results for a run. Nearly everywhere a parabola through three of them is good to a
/// thousandth of an ulp, which two more confirm. That saves most calls of the C library.
fn exact_results(exact: impl Fn(f32) -> f64, x: &[f32; RUN]) -> [f64; RUN] {
    let [first, quarter, middle, three_quarters, last] =
        [0, 127, 255, 383, 510].map(|i| exact(x[i]));
    let others = [quarter, middle, three_quarters, last, exact(x[RUN - 1])];
    let is_same = |y: f64| y.to_bits() == first.to_bits() || (y.is_nan() && first.is_nan());
    // From 2^14 on, a run spans most of a unit, so its samples could miss a pole or a period.
    let is_dense = x[0].abs() < 16384.0;
    let is_huge = x[0].abs() >= 8388608.0;
    if (is_dense || is_huge || x[0].is_nan()) && others.into_iter().all(is_same) {
        return [first; RUN];
    }
    let slope = (last - first) / 510.0;
    let bend = ((last - middle) - (middle - first)) / (2.0 * 255.0 * 255.0);
    let parabola = |i: f64| middle + (i - 255.0) * (slope + (i - 255.0) * bend);
    let allowed = first.abs().min(last.abs()) * 2f64.powi(-35);
    let fits = |i, y: f64| (parabola(i) - y).abs() < allowed;
    match first.signum() == last.signum() && fits(127.0, quarter) && fits(383.0, three_quarters) {
        true => from_fn(|i| parabola(i as i32 as f64)),
        false => x.map(exact),
    }
}

pub fn worst_of_all(case: &Case) -> Worst {
    let mut worst = Worst::default();
    let mut found = [0.0; RUN];
    let exact = |x: f32| (case.reference.double)(x.into(), 0.0);
    for start in (0..1 << 31).step_by(RUN) {
        let mut x: [f32; RUN] = from_fn(|i| f32::from_bits(start + i as u32));
        let mut expected = exact_results(exact, &x);
        for is_negative in [false, true] {
            if is_negative {
                x = x.map(|x| -x);
                expected = match case.parity {
                    Some(sign) => expected.map(|y| sign * y),
                    None => exact_results(exact, &x),
                };
            }
            (case.singles)(&x, &x, &mut found);
            let errors: [f64; RUN] = from_fn(|i| single_error(found[i], expected[i]));
            if errors.iter().fold(false, |any, &error| any | (error > worst.ulps)) {
                for (x, error) in x.into_iter().zip(errors) {
                    worst.note(case, x, x, error);
                }
            }
        }
    }
    worst
}
