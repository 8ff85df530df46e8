//! The linear layers: the loop of ../linear.rs, with the epilogues that GPT-2 needs.
//!
//! A weight has the axes (output, input). Tiles have `M` by `N` results, and take `K` inputs at a time.

mod gelu;

use ferrokern_std::prelude::*;

/// The tile of `x @ weight.T + bias` at this origin.
#[inline(always)]
fn affine<T, const M: usize, const N: usize, const K: usize>(
    x: &mut Operands<T, 2, Shape2<M, K>>,
    weight: &mut Operands<T, 2, Shape2<N, K>>,
    bias: &[T],
    [row, column]: [usize; 2],
) -> Matrix<f32, M, N>
where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    let mut sum = Matrix::splat(0.0);
    for k in (0..x.shape()[1]).step_by(K) {
        sum.add_product(&x.load([row, k]), &weight.load([column, k]).transpose());
    }
    sum + Matrix::<T, 1, N>::load(bias, [column]).widen()
}

/// `out = x @ weight.T + bias + residual`.
#[kernel((T, M, N, K) = [(bf16, 128, 256, 64), (f32, 128, 64, 32)])]
pub fn linear<T, const M: usize, const N: usize, const K: usize>(
    mut x: Operands<T, 2, Shape2<M, K>>,
    mut weight: Operands<T, 2, Shape2<N, K>>,
    bias: &[T],
    residual: Option<View<T, 2>>,
    out: Products<T, 2, Shape2<M, N>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    for out in out {
        let mut sum = affine(&mut x, &mut weight, bias, out.origin());
        if let Some(residual) = residual {
            sum += Matrix::<T, M, N>::load(residual, out.origin()).widen();
        }
        out.store(&sum.narrow());
    }
}

/// `out = gelu(x @ weight.T + bias)`. `slopes` gets GELU's derivative, which is all that the backward pass needs.
/// Two results for each sum take more registers, so the tile is smaller.
#[kernel((T, M, N, K) = [(bf16, 128, 192, 64), (f32, 128, 64, 32)])]
pub fn linear_gelu<T, const M: usize, const N: usize, const K: usize>(
    mut x: Operands<T, 2, Shape2<M, K>>,
    mut weight: Operands<T, 2, Shape2<N, K>>,
    bias: &[T],
    out: Products<T, 2, Shape2<M, N>>,
    slopes: Products<T, 2, Shape2<M, N>>,
) where
    T: Float<Accumulator = f32> + Factor<Sum = f32>,
{
    for (out, slopes) in out.zip(slopes) {
        let both = affine(&mut x, &mut weight, bias, out.origin()).map(gelu::gelu_and_slope::<T>);
        let (values, derivatives) = (both.map(|it| it.0).narrow(), both.map(|it| it.1).narrow());
        out.store(&values);
        slopes.store(&derivatives);
    }
}
