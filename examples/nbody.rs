//! All-pairs gravity. Every body pulls on every other, so a block shares each tile of them.

use ferrokern_std::prelude::*;

/// A position and a mass.
type Body = [f32; 4];
type Bodies = Shape1<256>;

/// Each body's acceleration and a zero, for a gravitational constant of one. `softening` is added to each squared
/// distance, and must be positive, since a body is paired with itself too.
// Left to itself, the driver would keep to 32 registers, which is too few to overlap the pairs.
#[kernel(fast_math, min_blocks = 3)]
pub fn accelerations(bodies: &[Body], softening: f32, out: Tiles<[f32; 4], 1, Bodies>) {
    assert_eq!([bodies.len()], out.shape());
    for out in out {
        let own = Tile::<_, Bodies>::load(bodies, out.origin(), Edge::Zero);
        let mut sums = Tile::splat([0.0; 3]);
        // What lies beyond the last body has no mass.
        let origins = (0..bodies.len()).step_by(256).map(|start| [start]);
        for others in Shared::<_, Bodies>::load_each(bodies, origins, Edge::Zero) {
            for start in (0..256).step_by(16) {
                sums = sums.zip(own).map(|(sum, own)| {
                    (0..16).fold(sum, |sum, i| pulled(sum, own, others[[start + i]], softening))
                });
            }
        }
        out.store(sums.map(|[x, y, z]| [x, y, z, 0.0]));
    }
}

/// `sum`, plus the acceleration that `other` gives to `own`.
fn pulled(sum: [f32; 3], own: Body, other: Body, softening: f32) -> [f32; 3] {
    let [x, y, z] = [0, 1, 2].map(|axis| other[axis] - own[axis]);
    let inverse = (softening + x * x + y * y + z * z).fast_rsqrt();
    let pull = other[3] * inverse * (inverse * inverse);
    [sum[0] + x * pull, sum[1] + y * pull, sum[2] + z * pull]
}
