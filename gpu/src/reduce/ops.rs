//! The built-in reductions.

use ferrokern_abi::Kind;
use ferrokern_std::prelude::*;

use super::Reduction;
use crate::element::{Bool, Element};

/// The wider types in which an element is reduced.
pub trait Reducible: Element {
    /// Holds any element exactly, and the sum of a batch of integers narrower than 64 bits.
    type Wide: Element;
    /// Holds a whole sum.
    type Total: Element;
    /// NumPy's type for a sum.
    type Sum: Element;
    /// NumPy's type for a mean.
    type Mean: Element;
}

macro_rules! reducible {
    ($($($ty:ty),*: $wide:ty, $total:ty, $sum:ty, $mean:ty;)*) => {$($(
        impl Reducible for $ty {
            type Wide = $wide;
            type Total = $total;
            type Sum = $sum;
            type Mean = $mean;
        }
    )*)*};
}

reducible! {
    Bool, i8, i16: i32, i64, i64, f64;
    u8, u16: u32, u64, u64, f64;
    i32, i64: i64, i64, i64, f64;
    u32, u64: u64, u64, u64, f64;
    f16, bf16, f32: f32, f64, Self, Self;
    f64: f64, f64, f64, f64;
}

/// Folds `values` into `U` with an operation that commutes.
#[inline(always)]
fn fold_lanes<T: Element, U: Element>(values: &[T], identity: U, join: impl Fn(U, U) -> U) -> U {
    fold_terms(values, T::cast, identity, join)
}

/// The same for the `term` of each value. A long batch is dealt out to lanes, which a CPU's vector unit takes at once.
#[inline(always)]
fn fold_terms<T: Element, U: Element>(
    values: &[T],
    term: impl Fn(T) -> U,
    identity: U,
    join: impl Fn(U, U) -> U,
) -> U {
    const LANES: usize = 16;
    let fold = |values: &[T]| values.iter().map(|&value| term(value)).reduce(&join);
    if values.len() <= LANES {
        return fold(values).unwrap_or(identity);
    }
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut lanes = [identity; LANES];
    for chunk in whole {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(chunk[lane]));
        }
    }
    lanes.into_iter().fold(fold(rest).unwrap_or(identity), &join)
}

/// Adds a batch in the `Wide` type, and only then widens to `Total`: most GPUs are slow at `f64`.
#[inline(always)]
fn add_batch<T: Reducible, Total: Element>(total: Total, values: &[T]) -> Total {
    let batch = fold_lanes(values, T::Wide::ZERO, Element::plus);
    let may_have_overflowed = match T::DTYPE.kind() {
        Kind::Float => size_of::<T>() < 8 && values.len() > 1 && !batch.cast::<f32>().is_finite(),
        _ => size_of::<T>() == 8,
    };
    if may_have_overflowed {
        return total.plus(fold_lanes(values, Total::ZERO, Element::plus));
    }
    total.plus(batch.cast())
}

/// Implements [`Reduction`] for every element type `T`, from one expression per method.
macro_rules! reduction {
    (
        #[doc = $doc:literal] $op:ident: $state:ty => $output:ty,
        identity = $identity:expr,
        fold = $fold:expr,
        combine = $combine:expr,
        finish = $finish:expr,
    ) => {
        #[doc = $doc]
        pub struct $op;

        impl<T: Reducible> Reduction<T> for $op {
            type State = $state;
            type Output = $output;

            #[inline(always)]
            fn identity() -> $state {
                $identity
            }

            #[inline(always)]
            fn fold(state: $state, values: &[T], index: impl Fn(u32) -> u64) -> $state {
                $fold(state, values, index)
            }

            #[inline(always)]
            fn combine(a: $state, b: $state) -> $state {
                $combine(a, b)
            }

            #[inline(always)]
            fn finish(state: $state, count: u64) -> $output {
                $finish(state, count)
            }
        }
    };
}

reduction! {
    /// The sum. Integers wrap at 64 bits.
    Sum: T::Total => T::Sum,
    identity = T::Total::ZERO,
    fold = |total, values, _| add_batch(total, values),
    combine = Element::plus,
    finish = |total: T::Total, _| total.cast(),
}

reduction! {
    /// The mean.
    Mean: f64 => T::Mean,
    identity = 0.0,
    fold = |total, values, _| add_batch(total, values),
    combine = Element::plus,
    finish = |total: f64, count| (total / count as f64).cast(),
}

reduction! {
    /// The product. Integers wrap at 64 bits, and floats are multiplied in `f64`.
    Product: T::Total => T::Sum,
    identity = 1u8.cast(),
    fold = |product: T::Total, values: &[T], _| values.iter().fold(product, |all, value| all.times(value.cast())),
    combine = Element::times,
    finish = |product: T::Total, _| product.cast(),
}

reduction! {
    /// The mean of the squared deviations from the mean, in one pass.
    Variance: Moments => f64,
    identity = [0.0; 3],
    fold = |moments, values, _| merge_moments(moments, moments_of(values)),
    combine = merge_moments,
    finish = |[count, _, squares]: Moments, _| squares / count,
}

reduction! {
    /// The largest element, or NaN.
    Max: T::Wide => T,
    identity = T::Wide::LOWEST,
    fold = |best: T::Wide, values, _| best.larger(fold_lanes(values, best, Element::larger)),
    combine = Element::larger,
    finish = |best: T::Wide, _| best.cast(),
}

reduction! {
    /// The smallest element, or NaN.
    Min: T::Wide => T,
    identity = T::Wide::HIGHEST,
    fold = |best: T::Wide, values, _| best.smaller(fold_lanes(values, best, Element::smaller)),
    combine = Element::smaller,
    finish = |best: T::Wide, _| best.cast(),
}

reduction! {
    /// The index of the first NaN, or else of the first largest element.
    ArgMax: (T::Wide, u64) => i64,
    identity = (T::Wide::LOWEST, NO_INDEX),
    fold = |best, values, index| search(best, values, index, Element::wins_maximum),
    combine = |a, b| first_winner(a, b, Element::wins_maximum),
    finish = |(_, index), _| index as i64,
}

reduction! {
    /// The index of the first NaN, or else of the first smallest element.
    ArgMin: (T::Wide, u64) => i64,
    identity = (T::Wide::HIGHEST, NO_INDEX),
    fold = |best, values, index| search(best, values, index, Element::wins_minimum),
    combine = |a, b| first_winner(a, b, Element::wins_minimum),
    finish = |(_, index), _| index as i64,
}

/// A count, a mean, and the sum of the squared deviations from that.
type Moments = [f64; 3];

/// Floats are summed as their distances from the batch's rounded mean, so that little cancels. The sums of a batch of
/// bytes are exact as they are.
#[inline(always)]
fn moments_of<T: Reducible>(values: &[T]) -> Moments {
    let count = f64::from(values.len() as u32);
    let (share, zero) = (1.0 / count, T::Wide::ZERO);
    let centre = match T::DTYPE.kind() {
        Kind::Float => fold_lanes(values, zero, Element::plus).times(share.cast()),
        _ => zero,
    };
    let distance = |value: T| value.cast::<T::Wide>().minus(centre);
    let square = |value: T| distance(value).times(distance(value));
    let sum: f64 = fold_terms(values, distance, zero, Element::plus).cast();
    let squares: f64 = fold_terms(values, square, zero, Element::plus).cast();
    let deviations = match T::DTYPE.kind() {
        Kind::Float => (squares - sum * share * sum).larger(0.0),
        _ => (squares * count - sum * sum) * share,
    };
    [count, centre.cast::<f64>() + sum * share, deviations]
}

/// The pairwise update of Chan, Golub and LeVeque.
#[inline(always)]
fn merge_moments([m, mean, squares]: Moments, [n, other_mean, other_squares]: Moments) -> Moments {
    let distance = other_mean - mean;
    let step = distance * (n / (m + n).max(1.0));
    [m + n, mean + step, squares + other_squares + distance * m * step]
}

/// It loses every tie, so the identity gives way even to an element that equals it.
const NO_INDEX: u64 = u64::MAX;

#[inline(always)]
fn search<T: Reducible>(
    (mut best, best_index): (T::Wide, u64),
    values: &[T],
    index: impl Fn(u32) -> u64,
    wins: impl Fn(T::Wide, T::Wide) -> bool,
) -> (T::Wide, u64) {
    // Within the batch a 32-bit position does, which halves the work per element.
    let mut position = if best_index == NO_INDEX { 0 } else { u32::MAX };
    for (i, value) in values.iter().enumerate() {
        if wins(value.cast(), best) {
            (best, position) = (value.cast(), i as u32);
        }
    }
    (best, if position == u32::MAX { best_index } else { index(position) })
}

#[inline(always)]
fn first_winner<W: Element>(a: (W, u64), b: (W, u64), wins: impl Fn(W, W) -> bool) -> (W, u64) {
    if wins(b.0, a.0) || (!wins(a.0, b.0) && b.1 < a.1) { b } else { a }
}
