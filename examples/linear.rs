//! A linear layer with its bias and GELU fused into the product.
use ferrokern_std::prelude::*;

/// `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))`.
fn gelu(x: f32) -> f32 {
    let half = 0.5 * x;
    (x * (x * x).mul_add(0.035_677_407, 0.797_884_6)).fast_tanh().mul_add(half, half)
}

/// `out = gelu(x @ w.T + bias)`, in tiles of `M` by `N`.
#[kernel(T = [bf16, f16], tune((M, N) = [(128, 256), (256, 128), (192, 192), (128, 128)]))]
pub fn linear_gelu<T, const M: usize, const N: usize>(
    mut x: Operands<T, 2, Shape2<M, 64>>,
    mut w: Operands<T, 2, Shape2<N, 64>>,
    bias: &[T],
    out: Products<T, 2, Shape2<M, N>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    for out in out {
        let [row, column] = out.origin();
        let mut sum = Matrix::splat(0.0);
        for k in (0..x.shape()[1]).step_by(64) {
            sum.add_product(&x.load([row, k]), &w.load([column, k]).transpose());
        }
        let bias = Matrix::<T, 1, N>::load(bias, [column]);
        out.store(&(sum + bias.widen()).map(gelu).narrow());
    }
}
