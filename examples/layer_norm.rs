//! Layer norm's backward pass, which reads each input once.

use ferrokern_std::prelude::*;
use ferrokern_std::tile;

/// The rows that one block takes. It leaves one row of partial sums for them.
const ROWS: usize = 64;

/// Rows can have up to `WIDTH` columns. `statistics` has each row's mean and reciprocal standard deviation,
/// from the forward pass. Each row of `partials` gets the gradients of the weight and the bias, summed over
/// 64 rows.
#[kernel(T = [bf16, f32], WIDTH = [1024, 4096], fast_math)]
pub fn backward<T: Float<Accumulator = f32>, const WIDTH: usize>(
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
            let load = |array| Tile::<T, _>::load(array, dx.origin(), Edge::Zero).map(T::widen);
            let (normed, dy) = (load(x).map(|x| (x - mean) * scale), load(dy));
            sums = sums.zip(dy.zip(normed)).map(|([dw, db], (dy, x))| [dw + dy * x, db + dy]);
            let terms = (dy * weight.map(T::widen)).zip(normed);
            let add = |a: [f32; 2], b: [f32; 2]| [a[0] + b[0], a[1] + b[1]];
            let totals = terms.map(|(g, x)| [g * x, g]).reduce(add);
            let [along, shift] = totals.map(|total| total / width as f32);
            dx.store(terms.map(|(g, x)| T::narrow((g - x * along - shift) * scale)));
        }
        partials.store(sums);
    }
}

/// Sums the partial gradients in a fixed order.
#[kernel]
pub fn sum_rows(partials: View<f32, 2>, sums: tile::SumsOutput<f32>) {
    tile::column_sums(partials, sums);
}
