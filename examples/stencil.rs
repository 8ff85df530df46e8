//! Star stencils in three dimensions, whose edges repeat outwards. `weights[0]` is that of the centre,
//! and `weights[d]` that of the six points at the distance `d`.

use core::array::from_fn;

use ferrokern_std::prelude::*;

type Brick = Shape3<4, 8, 128>;

/// With a radius of one the halo is thin, so a block loads all that it needs at once.
#[kernel(fast_math)]
pub fn star_7(u: View<f32, 3>, weights: [f32; 2], out: Tiles<f32, 3, Brick>) {
    assert_eq!(u.shape(), out.shape());
    for out in out {
        let u = Shared::<_, Brick, Shape3<1, 1, 1>>::load(u, out.origin(), Edge::Repeat);
        out.store(Tile::from_fn(|at| {
            let pair =
                |[z, y, x]: [i32; 3]| u.neighbour(at, [z, y, x]) + u.neighbour(at, [-z, -y, -x]);
            weights[0] * u[at] + weights[1] * (pair([1, 0, 0]) + pair([0, 1, 0]) + pair([0, 0, 1]))
        }));
    }
}

const RADIUS: usize = 4;
type Plane = Shape2<16, 64>;
type Tower = Shape3<64, 16, 64>;
type Halo = Shape2<RADIUS, RADIUS>;

/// With a radius of four, a brick would be mostly halo. So a block marches through its planes. It keeps
/// the current one in shared memory, and a queue of those before and after it in registers.
#[kernel(fast_math)]
pub fn star_25(u: View<f32, 3>, weights: [f32; 5], out: Tiles<f32, 3, Tower>) {
    assert_eq!(u.shape(), out.shape());
    for out in out {
        let [first, y, x] = out.origin();
        let load = |z| Tile::<_, Plane>::load(u, [z, y, x], Edge::Repeat);
        let mut before: [_; RADIUS] = from_fn(|d| load(first.wrapping_sub(d + 1)));
        let mut after: [_; RADIUS] = from_fn(|d| load(first + d + 1));
        let origins = (first..first + out.shape()[0]).map(|z| [z, y, x]);
        let planes = Shared::<_, Plane, Halo>::load_each(u, origins, Edge::Repeat);
        for (plane, out) in planes.zip(out.split::<Plane>()) {
            let next = load(out.origin()[0] + RADIUS + 1);
            let mut sum = plane.to_tile() * weights[0];
            for d in 0..RADIUS {
                let r = d as i32 + 1;
                let within = Tile::from_fn(|at| {
                    let near = |offset| plane.neighbour(at, offset);
                    near([-r, 0]) + near([r, 0]) + near([0, -r]) + near([0, r])
                });
                sum = sum + (before[d] + after[d] + within) * weights[d + 1];
            }
            out.store(sum);
            before = from_fn(|d| if d == 0 { plane.to_tile() } else { before[d - 1] });
            after = from_fn(|d| if d + 1 == RADIUS { next } else { after[d + 1] });
        }
    }
}
