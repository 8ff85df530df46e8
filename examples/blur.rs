//! A 5 x 5 Gaussian blur of a colour image, whose edges repeat outwards.

use ferrokern_std::prelude::*;

/// The weights along each axis. Those of all 25 pixels add up to 256.
const WEIGHTS: [u32; 5] = [1, 4, 6, 4, 1];

/// Both arrays have the shape `(height, width, 3)`.
#[kernel]
pub fn blur(image: View<[u8; 3], 2>, out: Output<[u8; 3], 2>) {
    assert_eq!(image.shape(), out.shape());
    for ([y, x], slot) in out.indexed() {
        let mut sums = [128; 3];
        for (down, row_weight) in (-2..).zip(&WEIGHTS) {
            for (across, column_weight) in (-2..).zip(&WEIGHTS) {
                let pixel = image.neighbour([y, x], [down, across]);
                let weight = row_weight * column_weight;
                sums = [0, 1, 2].map(|colour| sums[colour] + weight * u32::from(pixel[colour]));
            }
        }
        *slot = sums.map(|sum| (sum / 256) as u8);
    }
}
