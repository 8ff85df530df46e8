//! Counts each particle's neighbours in a periodic square, by looking only into the nine cells around it.
//!
//! The particles are sorted by their cells, so those of one cell are a range of the array.

use ferrokern_std::prelude::*;

/// The square has `side` cells of size one each way. Cell `c` has the particles from `starts[c]` up to `starts[c + 1]`.
#[kernel]
pub fn count_neighbours(points: &[[f32; 2]], starts: &[i64], side: u32, counts: Output<i32>) {
    let size = side as f32;
    for (i, count) in counts {
        let [x, y] = points[i];
        let mut found = 0;
        for step in 0..9 {
            let column = (x as u32 + side + step % 3 - 1) % side;
            let row = (y as u32 + side + step / 3 - 1) % side;
            let cell = (row * side + column) as usize;
            for &[other_x, other_y] in &points[starts[cell] as usize..starts[cell + 1] as usize] {
                let [dx, dy] = [x - other_x, y - other_y].map(|d| d.abs().min(size - d.abs()));
                found += i32::from(dx * dx + dy * dy < 1.0);
            }
        }
        // A particle has found itself too.
        *count = found - 1;
    }
}
