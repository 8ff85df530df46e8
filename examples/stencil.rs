//! Star stencils in three dimensions, whose edges repeat outwards.
//!
//! A block marches through its planes. It keeps the current one in shared memory, for the neighbours
//! within it, and a queue of the planes before and after in registers.

use core::array::from_fn;

use ferrokern_std::prelude::*;

type Plane = Shape2<16, 64>;
type Block = Shape3<64, 16, 64>;

/// `weights[0]` is that of the centre, and `weights[d]` that of the six points at the distance `d`. A
/// radius of 1 has 7 points, and one of 4 has 25.
#[kernel(RADIUS = [1, 4], fast_math)]
pub fn star<const RADIUS: usize>(u: View<f32, 3>, weights: [f32; 5], out: Tiles<f32, 3, Block>) {
    assert_eq!(u.shape(), out.shape());
    for out in out {
        let [first, y, x] = out.origin();
        let load = |z| Tile::<_, Plane>::load(u, [z, y, x], Edge::Repeat);
        let mut before: [_; RADIUS] = from_fn(|d| load(first.wrapping_sub(d + 1)));
        let mut after: [_; RADIUS] = from_fn(|d| load(first + d + 1));
        let origins = (first..first + out.shape()[0]).map(|z| [z, y, x]);
        let planes =
            Shared::<_, Plane, Shape2<RADIUS, RADIUS>>::load_each(u, origins, Edge::Repeat);
        for (plane, out) in planes.zip(out.split::<Plane>()) {
            let next = load(out.origin()[0] + RADIUS + 1);
            let mut sum = Tile::from_fn(|at| weights[0] * plane[at]);
            for d in 0..RADIUS {
                let r = d as i32 + 1;
                let within = Tile::from_fn(|at| {
                    let near = |offset| plane.neighbour(at, offset);
                    near([-r, 0]) + near([r, 0]) + near([0, -r]) + near([0, r])
                });
                sum = sum + (before[d] + after[d] + within).map(|ring| weights[d + 1] * ring);
            }
            out.store(sum);
            before = from_fn(|d| if d == 0 { plane.to_tile() } else { before[d - 1] });
            after = from_fn(|d| if d + 1 == RADIUS { next } else { after[d + 1] });
        }
    }
}
