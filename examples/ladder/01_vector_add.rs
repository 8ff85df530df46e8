//! Step 1: a kernel is one function that many threads run at once.

use ferrokern_std::prelude::*;

/// `out = a + b`.
#[kernel]
pub fn add(a: &[f32], b: &[f32], out: Output<f32>) {
    assert!(a.len() == out.len() && b.len() == out.len(), "the lengths differ");

    // Thread `t` of `n` gets the elements `t`, `t + n` and so on. No element comes to two threads,
    // which is why each may hold a `&mut`. Neighbouring threads have neighbouring elements, so
    // their loads are merged into a few wide ones.
    for (i, slot) in out {
        *slot = a[i] + b[i];
    }
}
