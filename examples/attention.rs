//! Flash attention: `softmax(q @ k.T * scale) @ v`, without ever storing the scores.
use core::f32::consts::LOG2_E;

use ferrokern_std::prelude::*;

/// For each query, its largest score so far, and the sum of its weights relative to that.
struct Softmax<const M: usize> {
    top: Matrix<f32, M, 1>,
    total: Matrix<f32, M, 1>,
}

/// The factor and the offset that make a score the base-2 logarithm of its weight, in a row whose largest is `top`.
fn line(top: f32, scale: f32) -> (f32, f32) {
    // The rounding error of a huge `top * scale` would overflow a weight. Such scores are so far apart
    // that only the largest counts, so they can take a scale that is exact.
    let scale = if (top * scale).abs() < 6e7 { scale } else { 2.0 };
    (scale, -top * scale)
}

impl<const M: usize> Softmax<M> {
    /// The weights for more `scores`, and the factor by which the earlier weights have shrunk. `scale`
    /// includes log2(e), since a GPU computes powers of two.
    fn add<const N: usize>(
        &mut self,
        scores: Matrix<f32, M, N>,
        scale: f32,
    ) -> (Matrix<f32, M, N>, Matrix<f32, M, 1>) {
        let (factor, offset) = (|top| line(top, scale).0, |top| line(top, scale).1);
        let top = scores.row_max().zip(&self.top).map(|(new, old)| new.max(old));
        let weights =
            scores.zip(&top).map(|(x, top)| x.mul_add(factor(top), offset(top)).fast_exp2());
        let shrink = top.zip(&self.top).map(|(new, old)| (offset(new) - offset(old)).fast_exp2());
        self.total = &self.total * &shrink + weights.row_sum();
        self.top = top;
        (weights, shrink)
    }
}

/// The arrays have the axes (batch, head, position, feature), with at most `D` features. A block takes `M`
/// queries at a time, and runs through their keys in steps of `N`. `scale` is above zero, and at most one.
/// Neighbouring heads of `q` may share one of `k` and `v`.
///
/// `log_totals`, unless it is empty, gets what the backward pass needs: for each query, the number for which a
/// weight is `exp((score - log_total) * scale)`.
#[kernel(T = [bf16, f16, f32], D = [64, 128], tune((M, N) = [(128, 128), (192, 128), (128, 64), (64, 64)]))]
pub fn attention<T, const D: usize, const M: usize, const N: usize>(
    mut q: Operands<T, 4, Shape2<M, D>>,
    mut k: Operands<T, 4, Shape2<N, D>>,
    mut v: Operands<T, 4, Shape2<N, D>>,
    scale: f32,
    causal: bool,
    out: Products<T, 4, Shape2<M, D>>,
    log_totals: Scatter<f32, 4>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let ([_, heads, _, _], [_, key_heads, keys, _]) = (q.shape(), k.shape());
    let scale = scale * LOG2_E;
    for out in out {
        let [batch, head, row, _] = out.origin();
        let origin = |key: usize| [batch, head / (heads / key_heads.max(1)).max(1), key, 0];
        // The number of keys that a query of this tile sees.
        let seen = |query: usize| if causal { keys.min(row + query + 1) } else { keys };
        let mask = |scores: Matrix<f32, M, N>, key: usize| {
            if key + N <= seen(0) {
                return scores;
            }
            let ends = Matrix::<_, M, 1>::from_fn(|[query, _]| seen(query) as i32 - key as i32);
            let scores = scores.indexed().zip(&ends);
            scores.map(|(([_, at], x), end)| if (at as i32) < end { x } else { f32::NEG_INFINITY })
        };
        let mut softmax = Softmax { top: Matrix::splat(f32::MIN / 2.0), total: Matrix::splat(0.0) };
        let mut sum = Matrix::splat(0.0);

        let mut key = 0;
        let q = q.load(out.origin());
        let scores = q.times(&k.load(origin(key)).transpose());
        let mut weights = softmax.add(mask(scores, key), scale).0.narrow();
        // Each step's softmax runs while the tensor cores apply the weights of the step before.
        while key + N < seen(M - 1) {
            let (next, shrink) = sum.add_product_after(
                (&q, k.load(origin(key + N)).transpose()),
                (&weights, &v.load(origin(key))),
                |scores| softmax.add(mask(scores, key + N), scale),
            );
            sum *= shrink;
            weights = next.narrow();
            key += N;
        }
        drop(q);
        sum.add_product(&weights, &v.load(origin(key)));
        // Without any key the total is zero, and so is the result.
        sum *= softmax.total.map(|total| 1f32.fast_div(total.max(f32::MIN_POSITIVE)));
        out.store(&sum.narrow());
        // The largest weight is not exactly one, since its offset was rounded.
        let largest = |top: f32| top.mul_add(line(top, scale).0, line(top, scale).1);
        let excess = |top, total: f32| total.fast_ln() * LOG2_E - largest(top);
        let both = softmax.top.zip(&softmax.total);
        let logs = both.map(|(top, total)| top + excess(top, total).fast_div(scale));
        logs.store(log_totals, [batch, head, row, 0]);
    }
}
