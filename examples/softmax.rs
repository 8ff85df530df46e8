//! The softmax of each row, for every float type.

use ferrokern_std::prelude::*;

/// A row is read three times, but only the first comes from memory rather than the cache.
#[kernel(T = [f32, bf16, f16, f64])]
pub fn softmax<T: Float>(x: View<T, 2>, out: Rows<T>) {
    assert_eq!(x.shape(), out.shape());
    for row in out {
        let x = x.row(row.index());
        let top = row.max_of(x, T::widen);
        let weight = |value: T| (value.widen() - top).fast_exp();
        let scale = T::Accumulator::from(1.0) / row.sum_of(x, weight);
        row.fill(x, |value| T::narrow(weight(value) * scale));
    }
}
