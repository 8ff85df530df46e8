use cuda_std::prelude::*;

/// # Safety
/// `total` must have room for as many elements as `left` has.
#[kernel]
pub unsafe fn add(left: &[f32], right: &[f32], total: *mut f32) {
    let i = thread::index_1d() as usize;
    if i < left.len() {
        // SAFETY: the caller's promise, and no other thread has this index.
        unsafe { total.add(i).write(left[i] + right[i]) };
    }
}
