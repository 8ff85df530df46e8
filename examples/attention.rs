//! Flash attention: `softmax(q @ k.T * scale) @ v`, without ever storing the scores.
use ferrokern_std::prelude::*;

/// For each query, the largest of its scaled scores so far, and the sum of its weights relative to that.
struct Softmax<const M: usize> {
    top: Matrix<f32, M, 1>,
    total: Matrix<f32, M, 1>,
    /// It includes log2(e), since a GPU computes powers of two.
    scale: f32,
}

impl<const M: usize> Softmax<M> {
    /// The weights for more `scores`, and the factor by which the earlier weights have shrunk.
    fn add<const N: usize>(
        &mut self,
        scores: Matrix<f32, M, N>,
    ) -> (Matrix<f32, M, N>, Matrix<f32, M, 1>) {
        let scale = self.scale;
        let top = scores.row_max().zip(&self.top).map(|(new, old)| (new * scale).max(old));
        let weights = scores.zip(&top).map(|(score, top)| score.mul_add(scale, -top).fast_exp2());
        let shrink = (&self.top - &top).map(f32::fast_exp2);
        (self.top, self.total) = (top, &self.total * &shrink + weights.row_sum());
        (weights, shrink)
    }
}

/// The arrays have the axes (batch, head, position, feature), with at most `D` features. A block takes `M`
/// queries at a time, and runs through their keys in steps of `N`. `scale` must be positive.
#[kernel(T = [bf16, f16], D = [64, 128], tune((M, N) = [(128, 128), (192, 128), (64, 64)]))]
pub fn attention<T, const D: usize, const M: usize, const N: usize>(
    mut q: Operands<T, 4, Shape2<M, D>>,
    mut k: Operands<T, 4, Shape2<N, D>>,
    mut v: Operands<T, 4, Shape2<N, D>>,
    scale: f32,
    causal: bool,
    out: Products<T, 4, Shape2<M, D>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let (keys, scale) = (k.shape()[2], scale * core::f32::consts::LOG2_E);
    for out in out {
        let [batch, head, row, _] = out.origin();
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
        let (top, total) = (Matrix::splat(f32::MIN), Matrix::splat(0.0));
        let (mut softmax, mut sum) = (Softmax { top, total, scale }, Matrix::splat(0.0));

        let q = q.load([batch, head, row, 0]);
        let scores = q.times(&k.load([batch, head, 0, 0]).transpose());
        let (mut weights, mut key) = (softmax.add(mask(scores, 0)).0.narrow(), 0);
        // Each step's softmax runs while the tensor cores apply the weights of the step before.
        while key + N < seen(M - 1) {
            let (next, shrink) = sum.add_product_after(
                (&q, k.load([batch, head, key + N, 0]).transpose()),
                (&weights, &v.load([batch, head, key, 0])),
                |scores| softmax.add(mask(scores, key + N)),
            );
            (sum, weights, key) = (sum * shrink, next.narrow(), key + N);
        }
        drop(q);
        sum.add_product(&weights, &v.load([batch, head, key, 0]));
        // Without any key the total is zero, and so is the result.
        out.store(
            &(sum * softmax.total.map(|total| 1f32.fast_div(total.max(f32::MIN_POSITIVE))))
                .narrow(),
        );
    }
}
