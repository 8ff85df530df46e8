//! A 5 x 5 Gaussian blur of a colour image, whose edges repeat outwards.

use ferrokern_std::prelude::*;

type Pixel = [u8; 3];
type Pixels = Shape2<28, 120>;
/// With two more rows and four more columns on each side, which keeps its loads aligned.
type Window = Shape2<32, 128>;

/// The weights along each axis. Those of all 25 pixels add up to 256.
const WEIGHTS: [u32; 5] = [1, 4, 6, 4, 1];

/// Both arrays have the shape `(height, width, 3)`.
#[kernel]
pub fn blur(image: View<Pixel, 2>, out: Tiles<Pixel, 2, Pixels>) {
    assert_eq!(image.shape(), out.shape());
    for out in out {
        let [top, left] = out.origin();
        let origin = [top.wrapping_sub(2), left.wrapping_sub(4)];
        let window = Tile::<_, Window>::load(image, origin, Edge::Repeat);
        // A colour's weighted sum fits 16 bits, so red and blue can share their arithmetic.
        let red_and_blue = window.map(|[r, _, b]| u32::from(r) | u32::from(b) << 16).share();
        let green = window.map(|[_, g, _]| u32::from(g)).share();
        out.store(Tile::from_fn(|[y, x]| {
            let both = blurred(&red_and_blue, y, x) + 0x0080_0080;
            [(both >> 8) as u8, ((blurred(&green, y, x) + 0x80) >> 8) as u8, (both >> 24) as u8]
        }));
    }
}

/// The blur is separable. A thread's pixels lie above each other, so they share the sums along rows.
fn blurred(colour: &Shared<u32, Window>, y: usize, x: usize) -> u32 {
    let along_row = |row| (0..5).fold(0, |sum, i| sum + WEIGHTS[i] * colour[[row, x + i + 2]]);
    (0..5).fold(0, |sum, i| sum + WEIGHTS[i] * along_row(y + i))
}
