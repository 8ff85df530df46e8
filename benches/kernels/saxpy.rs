use ferrokern_std::prelude::*;

/// `a * x + y`.
#[kernel]
pub fn saxpy(a: f32, x: &[f32], y: &[f32], out: Output<f32>) {
    for (i, slot) in out {
        *slot = a.mul_add(x[i], y[i]);
    }
}
