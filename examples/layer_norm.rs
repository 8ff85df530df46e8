//! Layer norm and its backward pass. Both read each input once.

use ferrokern_std::prelude::*;
use ferrokern_std::tile;

/// Normalises each row. `statistics` gets the row's mean and reciprocal standard deviation.
#[kernel(T = [bf16, f32])]
pub fn forward<T: Float<Accumulator = f32>>(
    x: View<T, 2>,
    weight: &[T],
    bias: &[T],
    epsilon: f32,
    y: Rows<T>,
    mut statistics: PerRow<[f32; 2]>,
) {
    for row in y {
        let (x, width) = (x.row(row.index()), row.len() as f32);
        let mean = row.sum_of(x, T::widen) / width;
        let centred = |x: T| x.widen() - mean;
        let scale = (row.sum_of(x, |x| centred(x) * centred(x)) / width + epsilon).rsqrt();
        statistics.set(&row, [mean, scale]);
        row.fill((x, weight, bias), |(x, weight, bias)| {
            T::narrow((centred(x) * scale).mul_add(weight.widen(), bias.widen()))
        });
    }
}

/// Rows can have up to `WIDTH` columns. A block takes `ROWS` rows, and leaves the gradients of the weight and the
/// bias, summed over those, in one row of `partials`. With `ADDS` it adds to `dx`, which then holds the gradient
/// that has gone around the norm, through a residual connection.
#[kernel(T = [bf16, f32], (WIDTH, ROWS) = [(1024, 32), (4096, 64)], ADDS = [false, true], fast_math)]
pub fn backward<
    T: Float<Accumulator = f32>,
    const WIDTH: usize,
    const ROWS: usize,
    const ADDS: bool,
>(
    x: View<T, 2>,
    dy: View<T, 2>,
    weight: &[T],
    statistics: &[[f32; 2]],
    dx: Tiles<T, 2, Shape2<ROWS, WIDTH>>,
    partials: Tiles<[f32; 2], 2, Shape1<WIDTH>>,
) {
    let shape @ [_, width] = x.shape();
    assert!(dy.shape() == shape && dx.shape() == shape && partials.shape()[1] == width);
    assert!(weight.len() == width && statistics.len() == shape[0]);
    assert!(width <= WIDTH, "the rows are longer than `WIDTH`");
    let weight = Tile::<T, Shape1<WIDTH>>::load(weight, [0], Edge::Zero);
    for (dx, partials) in dx.zip(partials) {
        let mut sums = Tile::splat([0.0; 2]);
        for dx in dx.split::<Shape1<WIDTH>>() {
            let [mean, scale] = statistics[dx.origin()[0]];
            let old = if ADDS { Some(dx.load()) } else { None };
            let load = |array| Tile::<T, _>::load(array, dx.origin(), Edge::Zero).map(T::widen);
            let (normed, dy) = (load(x).map(|x| (x - mean) * scale), load(dy));
            sums = sums.zip(dy.zip(normed)).map(|([dw, db], (dy, x))| [dw + dy * x, db + dy]);
            let terms = (dy * weight.map(T::widen)).zip(normed);
            let add = |a: [f32; 2], b: [f32; 2]| [a[0] + b[0], a[1] + b[1]];
            let totals = terms.map(|(g, x)| [g * x, g]).reduce(add);
            let [along, shift] = totals.map(|total| total / width as f32);
            let new = terms.map(|(g, x)| (g - x * along - shift) * scale);
            dx.store(old.map_or(new, |old| new + old.map(T::widen)).map(T::narrow));
        }
        partials.store(sums);
    }
}

/// Sums the partial gradients in a fixed order.
#[kernel]
pub fn sum_rows(partials: View<f32, 2>, sums: tile::SumsOutput<f32>) {
    tile::column_sums(partials, sums);
}
