//! The backward pass of flash attention, which computes the weights again rather than store them.
//!
//! The arrays have the axes (batch, head, position, feature), with at most `D` features, as in attention.rs.
//! The three kernels run in this order.
use core::f32::consts::LOG2_E;

use ferrokern_std::prelude::*;

/// For each query, `deltas` gets the mean of its weights' gradients, which is the dot product of its result and
/// that result's gradient. It also clears the `sums` in which the next kernel collects the queries' gradients.
#[kernel(T = [bf16, f16, f32], D = [64, 128])]
pub fn prepare<T: Float<Accumulator = f32>, const D: usize>(
    mut out: Operands<T, 4, Shape2<64, D>>,
    mut d_out: Operands<T, 4, Shape2<64, D>>,
    sums: Products<f32, 4, Shape2<64, D>>,
    deltas: Scatter<f32, 4>,
) {
    for sums in sums {
        let origin = sums.origin();
        let out = out.load(origin).to_matrix().widen();
        (out * d_out.load(origin).to_matrix().widen()).row_sum().store(deltas, origin);
        sums.store(&Matrix::splat(0.0));
    }
}

/// A block takes `M` keys and their values at a time, and runs through the queries that see them in steps of `N`.
/// All of its matrices have a row for each key, so the scores are transposed.
///
/// Every block has a share in each query's gradient, and adds that to `dq`, without the scale. A product must have
/// `M` rows too, so with 128 features that share is transposed, and `dq` has the axes (.., feature, position).
#[kernel(
    T = [bf16, f16, f32],
    tune((D, M, N) = [(64, 128, 128), (64, 64, 64), (128, 128, 64), (128, 128, 32)]),
)]
#[allow(clippy::too_many_arguments, reason = "it has that many arrays")]
pub fn gradients<T, const D: usize, const M: usize, const N: usize>(
    mut k: Operands<T, 4, Shape2<M, D>>,
    mut v: Operands<T, 4, Shape2<M, D>>,
    mut q: Operands<T, 4, Shape2<N, D>>,
    mut d_out: Operands<T, 4, Shape2<N, D>>,
    mut log_totals: Operands<f32, 3, Shape2<1, N>>,
    mut deltas: Operands<f32, 3, Shape2<1, N>>,
    scale: f32,
    causal: bool,
    dk: Products<T, 4, Shape2<M, D>>,
    dv: Products<T, 4, Shape2<M, D>>,
    dq: Sums<f32, 4, Shape2<M, 64>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let ([_, heads, queries, _], [_, key_heads, keys, _]) = (q.shape(), k.shape());
    let sharing = heads / key_heads.max(1);
    for (dk_tile, dv_tile) in dk.zip(dv) {
        let [batch, group, key, _] = dk_tile.origin();
        let mask = |weights: Matrix<f32, M, N>, query: usize| {
            if key + M <= if causal { keys.min(query + 1) } else { keys } {
                return weights;
            }
            // For each key, the first of these queries that sees it.
            let firsts = Matrix::<_, M, 1>::from_fn(|[row, _]| match key + row {
                key if key >= keys => i32::MAX,
                key if causal => key as i32 - query as i32,
                _ => 0,
            });
            let weights = weights.indexed().zip(&firsts);
            weights.map(|(([_, at], weight), first)| if at as i32 >= first { weight } else { 0.0 })
        };
        let (k, v) = (k.load([batch, group, key, 0]), v.load([batch, group, key, 0]));
        let (mut dk, mut dv) = (Matrix::splat(0.0), Matrix::splat(0.0));
        for head in group * sharing..(group + 1) * sharing {
            // Unlike `step_by`, this loop shows the compiler that `add` cannot panic, which keeps the waits short.
            let mut query = if causal { key } else { 0 };
            while query < queries {
                let (q, d_out) =
                    (q.load([batch, head, query, 0]), d_out.load([batch, head, query, 0]));
                let mut d_weights = Matrix::splat(0.0);
                let weights = d_weights.add_product_after(
                    (&k, q.by_ref().transpose()),
                    (&v, &d_out.by_ref().transpose()),
                    |scores| {
                        let scores = scores - log_totals.load([batch, head, query]).to_matrix();
                        mask(scores.map(|x| (x * (scale * LOG2_E)).fast_exp2()), query)
                    },
                );
                let deltas = deltas.load([batch, head, query]).to_matrix();
                let d_scores = ((d_weights - deltas) * &weights).narrow();
                // The other warps have time to write their rows of this while the next two products run.
                let shared = d_scores.to_operand();
                dv.add_product_while(&weights.narrow(), &d_out, || dk.add_product(&d_scores, &q));
                drop((q, d_out));
                if D == 128 {
                    let share = k.by_ref().transpose().times(&shared);
                    drop(shared);
                    dq.add([batch, head, 0, query], &share);
                } else {
                    let share = shared.transpose().times(&k);
                    dq.add([batch, head, query, 0], &share);
                }
                query += N;
            }
        }
        drop((k, v));
        dv_tile.store(&dv.narrow());
        dk_tile.store(&(dk * scale).narrow());
    }
}

/// Scales the `sums` of the queries' gradients, and rounds them.
#[kernel(T = [bf16, f16, f32])]
pub fn finish<T: Float<Accumulator = f32>>(
    sums: View<f32, 4>,
    scale: f32,
    dq: Tiles<T, 4, Shape2<64, 64>>,
) {
    for dq in dq {
        let sums = Tile::load(sums, dq.origin(), Edge::Repeat);
        dq.store(sums.map(|sum| T::narrow(sum * scale)));
    }
}
