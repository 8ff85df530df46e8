//! Kernels that report how they were launched.

use ferrokern_std::Dim3;
use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::prelude::*;

#[kernel]
pub fn add_index(out: Output<u64>) {
    for (i, slot) in out {
        *slot += i as u64 + 1;
    }
}

/// Each element gets its thread's position, its block's, and the sizes of block and grid.
#[kernel]
pub fn positions(out: Output<[[u32; 3]; 4]>) {
    let all = [thread::thread_idx(), thread::block_idx(), thread::block_dim(), thread::grid_dim()];
    for (_, slot) in out {
        *slot = all.map(|Dim3 { x, y, z }| [x, y, z]);
    }
}

#[kernel]
pub fn number_both(first: Output<u32>, second: Output<u32>) {
    for (i, slot) in first.into_iter().chain(second) {
        *slot = i as u32;
    }
}

#[kernel]
pub fn count_threads(total: &[AtomicU32]) {
    total[0].fetch_add(1, Ordering::Relaxed);
}

#[kernel]
pub fn visit_by_grid_stride(visits: &[AtomicU32]) {
    for i in thread::grid_stride(visits.len()) {
        visits[i].fetch_add(1, Ordering::Relaxed);
    }
}

#[kernel(max_block_threads = 64)]
pub fn small_block_size(out: Output<u32>) {
    for (_, slot) in out {
        *slot = thread::block_dim_x();
    }
}

/// Passes the size of the dynamic shared memory through that memory's last word.
///
/// # Safety
/// The launch has one thread, and at least one word of shared memory.
#[kernel]
pub unsafe fn shared_size(out: Output<u32>) {
    let bytes = shared::dynamic_shared_bytes();
    for (_, slot) in out {
        // SAFETY: the word is inside the memory, and there is no other thread.
        unsafe {
            let last = shared::dynamic_shared_mem::<u32>().add(bytes as usize / 4 - 1);
            last.write_volatile(bytes);
            *slot = last.read_volatile();
        }
    }
}
