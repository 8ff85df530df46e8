//! The gradients of `y = x @ weight.T + bias`. Tiles have `M` by `N` results, and sum over `K` items at a time.
//!
//! The outputs can come in parts, as attention's queries, keys and values do. So `dy` has the axes (part, token,
//! output), and a weight (part, output, input).

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

/// `dx = dy @ weight`. If `x` came from an activation, its `slopes` take the gradient on through that.
#[kernel((T, M, N, K) = [(bf16, 128, 256, 64), (f32, 128, 64, 32)])]
pub fn input_gradient<T, const M: usize, const N: usize, const K: usize>(
    mut dy: Operands<T, 3, Shape2<M, K>>,
    mut weight: Operands<T, 3, Shape2<K, N>>,
    slopes: Option<View<T, 2>>,
    dx: Products<T, 2, Shape2<M, N>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let [parts, _, outputs] = dy.shape();
    for dx in dx {
        let [row, column] = dx.origin();
        let mut sum = Matrix::splat(0.0);
        for part in 0..parts {
            for k in (0..outputs).step_by(K) {
                sum.add_product(&dy.load([part, row, k]), &weight.load([part, k, column]));
            }
        }
        if let Some(slopes) = slopes {
            sum *= Matrix::<T, M, N>::load(slopes, [row, column]).widen();
        }
        dx.store(&sum.narrow());
    }
}

/// Adds `dy.T @ x` to `d_weight`, and the sum of the rows of `dy` to `d_bias`, which may be empty.
///
/// A weight has too few tiles to fill a GPU, so each is summed over `splits` ranges of the tokens (split-K).
#[kernel((T, M, N, K) = [(bf16, 192, 192, 64), (f32, 128, 64, 32)])]
pub fn weight_gradient<T, const M: usize, const N: usize, const K: usize>(
    mut dy: Operands<T, 3, Shape2<K, M>>,
    mut x: Operands<T, 2, Shape2<K, N>>,
    splits: usize,
    mut d_weight: Sums<f32, 3, Shape2<M, N>>,
    d_bias: &[AtomicF32],
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let (tokens, [_, outputs, inputs]) = (x.shape()[0], d_weight.shape());
    let each = tokens.div_ceil(K * splits.max(1)) * K;
    for (split, [part, row, column]) in d_weight.splits(splits) {
        let (mut sum, mut bias) = (Matrix::splat(0.0), Matrix::<f32, M, 1>::splat(0.0));
        // All tiles of a row load the same `dy`. They take turns to sum it, while the tensor cores work.
        let mut turn = column / N;
        for k in (split * each..tokens.min((split + 1) * each)).step_by(K) {
            let dy = dy.load([part, k, row]).transpose();
            sum.add_product(&dy, &x.load([k, column]));
            if turn == 0 && !d_bias.is_empty() {
                bias += dy.to_matrix().widen().row_sum();
            }
            turn = if turn == 0 { inputs.div_ceil(N) - 1 } else { turn - 1 };
        }
        d_weight.add([part, row, column], &sum);
        bias.indexed().for_each(|([at, _], sum)| {
            if let Some(total) = d_bias.get(part * outputs + row + at) {
                total.fetch_add(sum, Ordering::Relaxed);
            }
        });
    }
}
