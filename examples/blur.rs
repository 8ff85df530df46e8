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
        let red_and_blue = blurred(window.map(|[r, _, b]| u32::from(r) | u32::from(b) << 16));
        let green = blurred(window.map(|[_, g, _]| g.into()));
        out.store(red_and_blue.zip(green).map(|(both, green)| {
            let (both, green) = (both + 0x0080_0080, green + 0x80);
            [(both >> 8) as u8, (green >> 8) as u8, (both >> 24) as u8]
        }));
    }
}

/// The blur is separable: it sums along the rows, and then along the columns.
fn blurred(colour: Tile<u32, Window>) -> Tile<u32, Pixels> {
    let colour = colour.share();
    let rows = Tile::<_, Shape2<32, 120>>::from_fn(|[y, x]| weighted(|i| colour[[y, x + i + 2]]));
    drop(colour);
    let rows = rows.share();
    Tile::from_fn(|[y, x]| weighted(|i| rows[[y + i, x]]))
}

fn weighted(value: impl Fn(usize) -> u32) -> u32 {
    (0..5).fold(0, |sum, i| sum + WEIGHTS[i] * value(i))
}
