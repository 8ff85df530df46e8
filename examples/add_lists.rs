use ferrokern_std::prelude::*;

/// Adds `a` and `b`, element by element.
#[kernel]
pub fn add(a: &[f64], b: &[f64], sums: Output<f64>) {
    for (i, sum) in sums {
        *sum = a[i] + b[i];
    }
}
