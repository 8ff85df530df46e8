//! The loss and its gradient, in one kernel that overwrites the logits.

use core::array::from_fn;
use core::f32::consts::LOG2_E;

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

/// Adds `scale` times each row's loss to `loss`, and replaces the row by the gradient of that. A logit of minus
/// infinity pads a row, and gets a gradient of zero.
#[kernel(T = [bf16, f32])]
pub fn cross_entropy<T: Float<Accumulator = f32>>(
    labels: &[i64],
    scale: f32,
    logits: Rows<Aligned<[T; 8]>>,
    loss: &[AtomicF32],
) {
    // A GPU computes powers of two, so this saves a multiplication for each logit.
    let exp_of_difference = |x: f32, y: f32| x.mul_add(LOG2_E, -y * LOG2_E).fast_exp2();
    for mut row in logits {
        let label = labels[row.index()] as usize;
        assert!(label / 8 < row.len(), "a label is outside the vocabulary");

        // An online softmax: the sum so far is relative to the largest logit so far.
        let (mut top, mut sum) = (f32::MIN / 2.0, 0.0);
        for (_, eight) in row.iter_mut() {
            let x = { *eight }.map(T::widen);
            let new_top = x.into_iter().fold(top, f32::max);
            let added: f32 = x.into_iter().map(|x| exp_of_difference(x, new_top)).sum();
            (top, sum) = (new_top, (top - new_top).fast_exp().mul_add(sum, added));
        }
        let row_top = row.max(top);
        let log_sum = row_top + row.sum(sum * (top - row_top).fast_exp()).ln();

        for (at, eight) in row {
            let x = { *eight }.map(T::widen);
            let mut gradient = x.map(|x| scale * exp_of_difference(x, log_sum));
            if at == label / 8 {
                let wanted: [f32; 8] = from_fn(|lane| f32::from(lane == label % 8));
                let logit: f32 =
                    (0..8).map(|lane| if lane == label % 8 { x[lane] } else { 0.0 }).sum();
                loss[0].fetch_add(scale * (log_sum - logit), Ordering::Relaxed);
                gradient = from_fn(|lane| gradient[lane] - scale * wanted[lane]);
            }
            *eight = Aligned(gradient.map(T::narrow));
        }
    }
}
