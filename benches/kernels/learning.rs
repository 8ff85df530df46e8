//! Kernels from machine learning: loops over elements first, and then kernels over rows.

use core::array::from_fn;

use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

type Eight<T> = Aligned<[T; 8]>;

/// `y += a * x`.
#[kernel]
pub fn saxpy_in_place(a: f32, x: &[f32], y: Output<f32>) {
    for (i, slot) in y {
        *slot = a.mul_add(x[i], *slot);
    }
}

#[kernel(T = [bf16, f16])]
pub fn scale<T: Float<Accumulator = f32>>(factor: f32, x: &[T], out: Output<T>) {
    for (i, slot) in out {
        *slot = T::narrow(factor * x[i].widen());
    }
}

#[kernel(T = [f16])]
pub fn scale_in_place<T: Float<Accumulator = f32>>(factor: f32, x: Output<T>) {
    for (_, slot) in x {
        *slot = T::narrow(factor * slot.widen());
    }
}

#[kernel]
pub fn brighten(amount: u8, image: &[u8], out: Output<u8>) {
    for (i, slot) in out {
        *slot = image[i].saturating_add(amount);
    }
}

#[kernel]
pub fn brighten_in_place(amount: u8, image: Output<u8>) {
    for (_, slot) in image {
        *slot = slot.saturating_add(amount);
    }
}

/// `silu(gate) * up`. Triton's exponential and division are the approximate ones too.
#[kernel(T = [bf16, f16])]
pub fn swiglu<T: Float<Accumulator = f32>>(gate: &[T], up: &[T], out: Output<T>) {
    for (i, slot) in out {
        let gate = gate[i].widen();
        *slot = T::narrow(gate.fast_div(1.0 + (-gate).fast_exp()) * up[i].widen());
    }
}

/// An item has eight elements, so that none of the generator's words is wasted.
#[kernel(T = [bf16, f32])]
pub fn dropout<T: Float<Accumulator = f32>>(
    probability: f32,
    seed: u64,
    x: &[Eight<T>],
    out: Output<Eight<T>>,
) {
    let gain = 1.0 / (1.0 - probability);
    for (i, slot) in out {
        let draws: [f32; 8] = random::Philox::new(seed, i as u64).uniform();
        let values = x[i];
        *slot = Aligned(from_fn(|j| {
            T::narrow(if draws[j] < probability { 0.0 } else { gain * values[j].widen() })
        }));
    }
}

/// Rotary position embedding of (tokens, heads, columns). Each column of a head's first half is
/// rotated with the same column of its second half.
#[kernel(T = [bf16])]
pub fn rope<T: Float<Accumulator = f32>>(
    x: View<T, 3>,
    cos: View<T, 2>,
    sin: View<T, 2>,
    out: Output<Eight<T>, 3>,
) {
    let half = x.shape()[2] / 2;
    for ([token, head, item], slot) in out.indexed() {
        let column = 8 * item;
        let (angle, partner, sign) = if column < half {
            (column, column + half, -1.0)
        } else {
            (column - half, column - half, 1.0)
        };
        let own = x.load::<8>([token, head, column]).map(T::widen);
        let other = x.load::<8>([token, head, partner]).map(T::widen);
        let cos = cos.load::<8>([token, angle]).map(T::widen);
        let sin = sin.load::<8>([token, angle]).map(T::widen);
        *slot = Aligned(from_fn(|j| T::narrow(own[j] * cos[j] + sign * other[j] * sin[j])));
    }
}

/// Adds each token's gradient to its row of `table`. It needs a block for each token.
#[kernel(T = [bf16])]
pub fn embedding_backward<T: Float<Accumulator = f32>>(
    gradient: View<T, 2>,
    ids: &[i64],
    table: &[AtomicF32],
) {
    let token = thread::block_idx_x() as usize;
    let [_, width] = gradient.shape();
    let row = &table[ids[token] as usize * width..][..width];
    let first = thread::thread_idx_x() as usize;
    for column in (first..width).step_by(thread::block_dim_x() as usize) {
        row[column].fetch_add(gradient[[token, column]].widen(), Ordering::Relaxed);
    }
}

#[kernel(T = [bf16, f32])]
pub fn layer_norm<T: Float<Accumulator = f32>>(
    x: View<T, 2>,
    weight: &[T],
    bias: &[T],
    epsilon: f32,
    out: Rows<T>,
) {
    for row in out {
        let x = x.row(row.index());
        let width = row.len() as f32;
        let mean = row.sum_of(x, T::widen) / width;
        let centred = |value: T| value.widen() - mean;
        let variance = row.sum_of(x, |value| centred(value) * centred(value)) / width;
        let scale = (variance + epsilon).rsqrt();
        row.fill((x, weight, bias), |(value, weight, bias)| {
            T::narrow(centred(value) * scale * weight.widen() + bias.widen())
        });
    }
}

#[kernel(T = [bf16, f32])]
pub fn rms_norm<T: Float<Accumulator = f32>>(
    x: View<T, 2>,
    weight: &[T],
    epsilon: f32,
    out: Rows<T>,
) {
    for row in out {
        let x = x.row(row.index());
        let squares = row.sum_of(x, |value| value.widen() * value.widen());
        let scale = (squares / row.len() as f32 + epsilon).rsqrt();
        row.fill((x, weight), |(value, weight)| T::narrow(value.widen() * scale * weight.widen()));
    }
}

/// Joins two parts of an online softmax. A part is its maximum, and its sum of `exp(x - maximum)`.
fn join((a_top, a_sum): (f32, f32), (b_top, b_sum): (f32, f32)) -> (f32, f32) {
    let top = a_top.max(b_top);
    (top, a_sum * (a_top - top).fast_exp() + b_sum * (b_top - top).fast_exp())
}

/// Gives each row's loss, and overwrites the logits with `scale` times their gradient. A row with a
/// negative label is ignored.
#[kernel(T = [bf16])]
pub fn cross_entropy<T: Float<Accumulator = f32>>(
    labels: &[i64],
    scale: f32,
    logits: Rows<T>,
    mut losses: PerRow<f32>,
) {
    for mut row in logits {
        let label = labels[row.index()];
        let mut part = (f32::MIN, 0.0);
        let mut labelled = 0.0;
        for (column, logit) in row.iter_mut() {
            part = join(part, (logit.widen(), 1.0));
            if column as i64 == label {
                labelled = logit.widen();
            }
        }
        let (top, sum) = row.reduce(part, join);
        let log_sum = top + sum.ln();
        let loss = log_sum - row.sum(labelled);
        let counts = if label < 0 { 0.0 } else { 1.0 };
        losses.set(&row, counts * loss);
        for (column, logit) in row {
            let wanted = if column as i64 == label { 1.0 } else { 0.0 };
            *logit = T::narrow(counts * scale * ((logit.widen() - log_sum).fast_exp() - wanted));
        }
    }
}
