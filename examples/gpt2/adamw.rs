//! AdamW, as one launch over all of a model's parameters.

use ferrokern_std::prelude::*;

#[repr(C)]
pub struct Step {
    rate: f32,
    betas: [f32; 2],
    /// `1 / (1 - beta^t)` for each beta, in step `t`. They make up for moments that have started at zero.
    corrections: [f32; 2],
    epsilon: f32,
    decay: f32,
    /// The number of parameters that decay. They come first.
    decaying: usize,
}

/// Updates `weights` and the two moments. It also leaves the weights in `rounded`, for the next forward pass,
/// and clears the gradients, to which the next backward pass adds.
#[kernel(T = [bf16, f32], fast_math)]
pub fn adamw<T: Float<Accumulator = f32>>(
    step: Step,
    weights: Output<f32>,
    gradients: Output<f32>,
    means: Output<f32>,
    squares: Output<f32>,
    rounded: Output<T>,
) {
    let Step { rate, betas, corrections, epsilon, decay, decaying } = step;
    let all = weights.zip(rounded).zip(gradients).zip(means.zip(squares));
    for (i, (((weight, rounded), gradient), (mean, square))) in all {
        let (w, g) = (*weight, *gradient);
        let m = betas[0] * *mean + (1.0 - betas[0]) * g;
        let v = betas[1] * *square + (1.0 - betas[1]) * g * g;
        let direction = m * corrections[0] / ((v * corrections[1]).sqrt() + epsilon);
        let w = w - rate * (direction + if i < decaying { decay * w } else { 0.0 });
        (*weight, *gradient, *mean, *square, *rounded) = (w, 0.0, m, v, T::narrow(w));
    }
}
