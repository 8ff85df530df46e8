//! The peak rate at which memory is read.

use ferrokern_std::prelude::*;

/// The number of 16-byte loads that a thread has in flight.
const LOADS: usize = 4;

/// Reads all of `x`, and marks in `out` each block that finds a bit set.
///
/// # Safety
/// `x` must be aligned to 16 bytes, and have `LOADS` of those for each thread. `out` must have a
/// word for each block.
#[kernel]
pub unsafe fn probe(x: *const u32, out: *mut u32) {
    let (block, threads) = (thread::block_idx_x() as usize, thread::block_dim_x() as usize);
    let first = block * threads * LOADS + thread::thread_idx_x() as usize;
    // SAFETY: the caller guarantees that `x` is aligned and has `LOADS` vectors for this thread,
    // and that `out` has a word for this block.
    unsafe {
        let vectors: [[u32; 4]; LOADS] =
            core::array::from_fn(|i| vector::load(x.add(4 * (first + i * threads))));
        if vectors.as_flattened().iter().fold(0, |bits, word| bits | word) != 0 {
            out.add(block).write_volatile(1);
        }
    }
}
