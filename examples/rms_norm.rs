//! RMSNorm over the last axis of (batch, sequence, hidden), and its gradients.
//!
//! `y = x * scale * weight`, where a row's `scale` is `1 / sqrt(mean(x²) + epsilon)`.

use ferrokern_std::prelude::*;

type Wide<T> = <T as Float>::Accumulator;

/// It keeps each row's scale, for the backward pass.
#[kernel(T = [f32, bf16, f16, f64])]
pub fn forward<T: Float>(
    x: View<T, 3>,
    weight: View<T, 1>,
    epsilon: f32,
    y: Rows<T>,
    mut scales: PerRow<Wide<T>>,
) {
    for row in y {
        let x = x.row(row.index());
        let mean = row.sum_of(x, |x| x.widen() * x.widen()) / (row.len() as f32).into();
        let scale = (mean + epsilon.into()).rsqrt();
        scales.set(&row, scale);
        row.fill((x, weight), |(x, weight)| T::narrow(x.widen() * scale * weight.widen()));
    }
}

/// The gradient for `x`, given that for `y`.
#[kernel(T = [f32, bf16, f16, f64])]
pub fn backward_x<T: Float>(
    for_y: View<T, 3>,
    x: View<T, 3>,
    weight: View<T, 1>,
    scales: &[Wide<T>],
    for_x: Rows<T>,
) {
    assert_eq!(for_y.shape(), x.shape());
    for row in for_x {
        let (inputs, scale) =
            ((for_y.row(row.index()), weight, x.row(row.index())), scales[row.index()]);
        let total = row.sum_of(inputs, |(g, weight, x)| g.widen() * weight.widen() * x.widen());
        let through_scale = total * scale * scale / (row.len() as f32).into();
        row.fill(inputs, |(g, weight, x)| {
            T::narrow(scale * (g.widen() * weight.widen() - x.widen() * through_scale))
        });
    }
}

/// The gradient for `weight`, in `parts` of shape (batch, bands, hidden) that remain to be summed.
/// Unlike atomic additions, that gives the same bits in every run.
#[kernel(T = [f32, bf16, f16, f64])]
pub fn backward_weight<T: Float>(
    for_y: View<T, 3>,
    x: View<T, 3>,
    scales: View<Wide<T>, 2>,
    parts: Output<Wide<T>, 3>,
) {
    let ([_, sequence, _], [_, bands, _]) = (x.shape(), parts.shape());
    for ([sample, band, column], part) in parts.indexed() {
        *part = (band..sequence).step_by(bands).fold(0.0.into(), |sum, position| {
            let at = [sample, position, column];
            sum + for_y[at].widen() * x[at].widen() * scales[[sample, position]]
        });
    }
}
