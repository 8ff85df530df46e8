//! A linear layer on 8-bit floats with scales, and the quantisation that makes its inputs.
use ferrokern_std::prelude::*;

/// Divides each row by the scale that takes its largest magnitude to the largest `f8e4m3`. If the `largest`
/// magnitude of the whole tensor is given, that sets the scale of every row.
#[kernel(T = [bf16, f16, f32])]
pub fn quantize<T: Float<Accumulator = f32>>(
    x: View<T, 2>,
    largest: Option<&[f32]>,
    out: Rows<f8e4m3>,
    mut scales: PerRow<f32>,
) {
    assert_eq!(x.shape(), out.shape());
    for row in out {
        let x = x.row(row.index());
        let largest = largest.map_or_else(|| row.max_of(x, |x| x.widen().abs()), |given| given[0]);
        // A row of zeros needs a scale too, and the inverse of each must be finite.
        let scale = (largest / f8e4m3::LARGEST).maximum(f32::MIN_POSITIVE);
        scales.set(&row, scale);
        let inverse = 1.0 / scale;
        row.fill(x, |x| f8e4m3::narrow_saturating(x.widen() * inverse));
    }
}

/// The scales of a tile's rows or columns. A single one is for the whole tensor.
#[inline(always)]
fn scales<const R: usize, const C: usize>(all: &[f32], first: usize) -> Matrix<f32, R, C> {
    if let [only] = *all { Matrix::splat(only) } else { Matrix::load(all, [first]) }
}

/// `out = (x * x_scales) @ (w * w_scales).T + bias`, in tiles of `M` by `N`. With `FAST`, Hopper's tensor cores
/// add up all of K, and keep only about 14 bits as they do.
#[kernel(FAST = [false, true], tune((M, N) = [(192, 128), (256, 128), (128, 128)]))]
pub fn linear<const FAST: bool, const M: usize, const N: usize>(
    mut x: Operands<f8e4m3, 2, Shape2<M, 128>>,
    mut w: Operands<f8e4m3, 2, Shape2<N, 128>>,
    x_scales: &[f32],
    w_scales: &[f32],
    bias: Option<&[bf16]>,
    out: Products<bf16, 2, Shape2<M, N>>,
) {
    for out in out {
        let [row, column] = out.origin();
        let mut sum = Matrix::splat(0.0);
        for k in (0..x.shape()[1]).step_by(128) {
            let (x, w) = (x.load([row, k]), w.load([column, k]).transpose());
            if FAST { sum.add_product(&x, &w) } else { sum.add_product_promoted(&x, &w) }
        }
        // With all loads ahead of the arithmetic, their latencies overlap.
        let x_scales = scales::<M, 1>(x_scales, row);
        let w_scales = scales::<1, N>(w_scales, column);
        let bias = match bias {
            Some(bias) => Matrix::<_, 1, N>::load(bias, [column]),
            None => Matrix::splat(bf16::ZERO),
        };
        let terms = (sum * x_scales).zip(&w_scales).zip(&bias);
        out.store(&terms.map(|((sum, scale), bias)| sum.mul_add(scale, bias.widen())).narrow());
    }
}
