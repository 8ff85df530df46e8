//! The kernels for one new token. Each takes only microseconds, so they fuse what they can to save launches.
//!
//! A product with one row is limited by reading the weights, and has no use for tensor cores. A warp computes
//! each of its results, from vectors of eight items.

mod gelu;

use core::array::from_fn;

use ferrokern_std::prelude::*;

/// The cached positions that one block attends to, and the most features that a head can have.
const CHUNK: usize = 128;
const FEATURES: usize = 64;

type Eight<T> = Aligned<[T; 8]>;

#[inline(always)]
fn widen<T: Float<Accumulator = f32>>(Aligned(items): Eight<T>) -> [f32; 8] {
    items.map(T::widen)
}

#[inline(always)]
fn times(a: [f32; 8], b: [f32; 8]) -> [f32; 8] {
    from_fn(|lane| a[lane] * b[lane])
}

#[inline(always)]
fn total([a, b, c, d, e, f, g, h]: [f32; 8]) -> f32 {
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// `N` sums over `0..len` at once. These kernels mostly wait for memory, so a lane starts the loads of several
/// terms before it uses any.
#[inline(always)]
fn sums_of<U, const N: usize>(
    group: &Group<U, 32>,
    len: usize,
    terms: impl Fn(usize) -> [f32; N] + Sync,
) -> [f32; N] {
    let add = |a: [f32; N], b: [f32; N]| from_fn(|n| a[n] + b[n]);
    let of_lanes = group.fold(0..32, [0.0; N], |mut sums, mut at| {
        #[unroll]
        for batch in [6, 3, 1] {
            while at + 32 * (batch - 1) < len {
                #[unroll]
                for step in 0..batch {
                    // This shows the compiler that the index is in bounds. A check would separate the loads.
                    sums = add(sums, terms((at + 32 * step).min(len - 1)));
                }
                at += 32 * batch;
            }
        }
        sums
    });
    group.reduce(of_lanes, add)
}

/// The product of the group's row of `weight` with `x`.
#[inline(always)]
fn dot<T: Float<Accumulator = f32>, U>(
    group: &Group<U, 32>,
    weight: &[Eight<T>],
    x: &[Eight<T>],
) -> f32 {
    let weight = &weight[group.index() * x.len()..][..x.len()];
    sums_of(group, x.len(), |at| [total(times(widen(weight[at]), widen(x[at])))])[0]
}

/// The same with the layer norm of `x`, which every warp computes for itself. The mean and the scale can be
/// taken out of the sum, so one pass finds them together with the product.
#[inline(always)]
fn dot_with_norm<T: Float<Accumulator = f32>, U>(
    group: &Group<U, 32>,
    weight: &[Eight<T>],
    x: &[Eight<T>],
    (gain, shift, epsilon): (&[Eight<T>], &[Eight<T>], f32),
) -> f32 {
    let (len, width) = (x.len(), (8 * x.len()) as f32);
    let (weight, gain, shift) =
        (&weight[group.index() * len..][..len], &gain[..len], &shift[..len]);
    let [sum, squares, of_x, of_ones, of_shift] = sums_of(group, len, |at| {
        let (weight, x) = (widen(weight[at]), widen(x[at]));
        let gained = times(weight, widen(gain[at]));
        [x, times(x, x), times(gained, x), gained, times(weight, widen(shift[at]))].map(total)
    });
    let mean = sum / width;
    let variance = (squares / width - mean * mean).max(0.0);
    (of_x - mean * of_ones) * (variance + epsilon).rsqrt() + of_shift
}

/// `qkv = weight @ layer_norm(x) + bias`, which also goes to the row `position` of `cache`.
#[kernel(T = [bf16, f32], block = 128, min_blocks = 6, fast_math)]
pub fn project_qkv<T: Float<Accumulator = f32>>(
    x: &[Eight<T>],
    gain: &[Eight<T>],
    shift: &[Eight<T>],
    epsilon: f32,
    weight: &[Eight<T>],
    bias: &[T],
    position: &i64,
    qkv: Groups<T, 32>,
    cache: Scatter<T, 2>,
) {
    for group in qkv {
        let (at, bias) = ([*position as usize, group.index()], bias[group.index()].widen());
        let value = T::narrow(dot_with_norm(&group, weight, x, (gain, shift, epsilon)) + bias);
        group.update(|slot| {
            *slot = value;
            cache.set(at, value);
        });
    }
}

/// `out = gelu(weight @ layer_norm(x) + bias)`.
#[kernel(T = [bf16, f32], block = 128, min_blocks = 6, fast_math)]
pub fn expand<T: Float<Accumulator = f32>>(
    x: &[Eight<T>],
    gain: &[Eight<T>],
    shift: &[Eight<T>],
    epsilon: f32,
    weight: &[Eight<T>],
    bias: &[T],
    out: Groups<T, 32>,
) {
    for group in out {
        let bias = bias[group.index()].widen();
        let sum = dot_with_norm(&group, weight, x, (gain, shift, epsilon)) + bias;
        group.set(T::narrow(gelu::gelu_and_slope::<T>(sum).0));
    }
}

/// `residual += weight @ x + bias`.
#[kernel(T = [bf16, f32], block = 128, min_blocks = 6, fast_math)]
pub fn add_projection<T: Float<Accumulator = f32>>(
    x: &[Eight<T>],
    weight: &[Eight<T>],
    bias: &[T],
    residual: Groups<T, 32>,
) {
    for group in residual {
        let sum = bias[group.index()].widen() + dot(&group, weight, x);
        group.update(|slot| *slot = T::narrow(slot.widen() + sum));
    }
}

/// `out = weight @ x / temperature`. GPT-2's logits reach 100, where bfloat16 has steps of a half.
#[kernel(T = [bf16, f32], fast_math)]
pub fn logits<T: Float<Accumulator = f32>>(
    x: &[Eight<T>],
    weight: &[Eight<T>],
    temperature: f32,
    out: Groups<f32, 32>,
) {
    for group in out {
        let sum = dot(&group, weight, x);
        group.set(sum / temperature);
    }
}

/// Attention of one query over each chunk of the cache by itself, so that many blocks share the work.
///
/// `q` has the axes (head, feature), and `k` and `v` (head, position, feature). `parts` has (head, chunk, feature),
/// and each of its items is the chunk's result with the logarithm of the chunk's total weight.
#[kernel(T = [bf16, f32], fast_math)]
pub fn attend<T: Float<Accumulator = f32>>(
    q: View<T, 2>,
    k: View<T, 3>,
    v: View<T, 3>,
    position: &i64,
    parts: Tiles<[f32; 2], 3, Shape1<FEATURES>>,
) {
    let [heads, length, features] = k.shape();
    assert!(features <= FEATURES && parts.shape() == [heads, length.div_ceil(CHUNK), features]);
    let scale = (features as f32).rsqrt();
    for part in parts {
        let [head, chunk, _] = part.origin();
        let load = |array| {
            Tile::<T, Shape2<CHUNK, FEATURES>>::load(array, [head, chunk * CHUNK, 0], Edge::Zero)
        };
        let (k, v) = (load(k), load(v));
        let q = Shared::<T, Shape1<FEATURES>>::load(q, [head, 0], Edge::Zero);
        let scores =
            k.indexed().map(|([_, feature], k)| k.widen() * q[[feature]].widen()).row_sum();
        // A finite mask gives a chunk that lies wholly in the future a weight of zero, and no NaN.
        let is_seen = |row: usize| chunk * CHUNK + row <= *position as usize;
        let scores = Tile::<f32, Shape1<CHUNK>>::from_fn(|[row]| {
            if is_seen(row) { scale * scores[[row]] } else { -1e30 }
        });
        let top = scores.max();
        let weights = scores.map(|score| (score - top).fast_exp());
        let (total, weights) = (weights.sum(), weights.share());
        let sums = v.indexed().map(|([row, _], v)| weights[[row]] * v.widen()).column_sum();
        part.store(sums.to_tile().map(|sum| [sum / total, top + total.fast_ln()]));
    }
}

/// Averages the chunks' results by their weights.
#[kernel(T = [bf16, f32], fast_math)]
pub fn merge<T: Float<Accumulator = f32>>(parts: View<[f32; 2], 3>, out: Groups<T, 8>) {
    let [_, chunks, features] = parts.shape();
    for group in out {
        let (head, feature) = (group.index() / features, group.index() % features);
        let part = |chunk| parts[[head, chunk, feature]];
        let top = group.max(group.fold(0..chunks, f32::MIN, |top, chunk| top.max(part(chunk)[1])));
        let weight = |chunk| (part(chunk)[1] - top).fast_exp();
        let sum = group.sum_of(0..chunks, |chunk| weight(chunk) * part(chunk)[0]);
        let total = group.sum_of(0..chunks, weight);
        group.set(T::narrow(sum / total));
    }
}

/// Makes `chosen` the current token, at the next position, and draws the random number that will choose the one
/// after it. All that changes from step to step is thus on the device, so a graph can replay the steps.
#[kernel]
pub fn advance(
    chosen: &i64,
    seed: u64,
    token: Output<i64>,
    position: Output<i64>,
    draw: Output<f32>,
    text: Scatter<i64>,
) {
    for (_, ((token, position), draw)) in token.zip(position).zip(draw) {
        (*token, *position) = (*chosen, *position + 1);
        *draw = random::Philox::new(seed, *position as u64).uniform();
        text.set(*position as usize, *chosen);
    }
}
