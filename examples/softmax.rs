//! The softmax of each row, for every float type.

use ferrokern_std::prelude::*;

/// A row of up to 64 KiB stays in registers, so it is read only once. A longer one is read twice.
#[kernel(T = [f32, bf16, f16, f64])]
pub fn softmax<T: Float>(x: View<T, 2>, out: Rows<T>) {
    assert_eq!(x.shape(), out.shape());
    for row in out {
        let x = x.row(row.index());
        let (top, sum) = row.exp_sum_of(x, T::widen);
        let scale = T::Accumulator::from(1.0) / sum;
        row.fill(x, |value| T::narrow((value.widen() - top).fast_exp() * scale));
    }
}
