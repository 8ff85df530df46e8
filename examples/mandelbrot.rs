use ferrokern_std::prelude::*;

/// For each pixel, how many steps of `z = z² + c` stay within 2 of the origin, up to `limit`.
///
/// `reals` has the real part of `c` for each column, and `imaginaries` the rest for each row.
#[kernel]
pub fn escape_times(reals: &[f32], imaginaries: &[f32], limit: u32, times: Output<u32>) {
    for (pixel, time) in times {
        let (row, column) = (pixel / reals.len(), pixel % reals.len());
        *time = escape_time(reals[column], imaginaries[row], limit);
    }
}

fn escape_time(real: f32, imaginary: f32, limit: u32) -> u32 {
    let (mut x, mut y) = (0.0, 0.0);
    for step in 0..limit {
        (x, y) = (x * x - y * y + real, 2.0 * x * y + imaginary);
        if x * x + y * y > 4.0 {
            return step;
        }
    }
    limit
}
