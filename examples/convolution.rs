//! A 7 x 7 correlation, whose edges repeat outwards.

use ferrokern_std::prelude::*;

type Pixels = Shape2<32, 128>;
type Halo = Shape2<3, 3>;

/// Each pixel is read 49 times, so a block first brings its tile into shared memory. `fast_math` fuses each
/// product with its sum.
#[kernel(fast_math)]
pub fn convolve(image: View<f32, 2>, weights: [[f32; 7]; 7], out: Tiles<f32, 2, Pixels>) {
    assert_eq!(image.shape(), out.shape());
    for out in out {
        let pixels = Shared::<_, Pixels, Halo>::load(image, out.origin(), Edge::Repeat);
        out.store(Tile::from_fn(|at| {
            let mut sum = 0.0;
            for row in 0..7 {
                for column in 0..7 {
                    let offset = [row as i32 - 3, column as i32 - 3];
                    sum += weights[row][column] * pixels.neighbour(at, offset);
                }
            }
            sum
        }));
    }
}
