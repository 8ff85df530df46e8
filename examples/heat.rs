//! One explicit step of the heat equation on a plate whose edges are insulated.

use ferrokern_std::prelude::*;

/// `rate` must be at most a quarter, or the steps blow up.
#[inline(always)]
fn diffuse(rate: f32, here: f32, [above, below, left, right]: [f32; 4]) -> f32 {
    rate.mul_add(here.mul_add(-4.0, (above + below) + (left + right)), here)
}

/// For a plate of any size.
#[kernel]
pub fn step(rate: f32, old: View<f32, 2>, new: Output<f32, 2>) {
    assert_eq!(old.shape(), new.shape());
    for ([y, x], slot) in new.indexed() {
        let at = |down, across| *old.neighbour([y, x], [down, across]);
        *slot = diffuse(rate, old[[y, x]], [at(-1, 0), at(1, 0), at(0, -1), at(0, 1)]);
    }
}

type Four = Aligned<[f32; 4]>;

/// The same, four cells at a time, which memory is much faster at. Both plates have the shape
/// `(height, width / 4, 4)`.
#[kernel]
pub fn step_by_four(rate: f32, old: View<Four, 2>, new: Output<Four, 2>) {
    assert_eq!(old.shape(), new.shape());
    for ([y, x], slot) in new.indexed() {
        let at = |down, across| old.neighbour([y, x], [down, across]);
        let [Aligned(above), Aligned(here), Aligned(below)] = [*at(-1, 0), *at(0, 0), *at(1, 0)];
        // At an edge the neighbour is `here` again, and its outer cell repeats.
        let first = at(0, -1)[if x > 0 { 3 } else { 0 }];
        let last = at(0, 1)[if x + 1 < old.shape()[1] { 0 } else { 3 }];
        let (left, right) = ([first, here[0], here[1], here[2]], [here[1], here[2], here[3], last]);
        let cell = |i: usize| diffuse(rate, here[i], [above[i], below[i], left[i], right[i]]);
        *slot = Aligned([0, 1, 2, 3].map(cell));
    }
}
