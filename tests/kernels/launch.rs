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

/// Counts the threads whose position, read in the way that `how` names, is an element's.
#[kernel]
pub fn count_positions(how: u32, visits: &[AtomicU32], _out: Output<u8>) {
    let ways: [fn() -> u32; 2] = [thread::index_1d, thread::index];
    if let Some(visit) = visits.get(ways[how as usize]() as usize) {
        visit.fetch_add(1, Ordering::Relaxed);
    }
}

#[kernel]
pub fn count_cells(visits: &[AtomicU32], out: Output<u8, 3>) {
    let (Dim3 { x, y, z }, [depth, height, width]) = (thread::index_3d(), out.shape());
    let [x, y, z] = [x, y, z].map(|index| index as usize);
    if x < width && y < height && z < depth {
        visits[(z * height + y) * width + x].fetch_add(1, Ordering::Relaxed);
    }
}

/// Each element gets the number of elements that its block has.
#[kernel]
pub fn block_shares(counted: Output<u8>, out: Output<u32>) {
    let total = block::sum(counted.into_iter().count() as u32);
    for (_, slot) in out {
        *slot = total;
    }
}

#[kernel]
pub fn row_threads(out: Rows<u32>) {
    for row in out {
        for (_, slot) in row {
            *slot = thread::block_dim_x();
        }
    }
}

#[kernel]
pub fn row_totals(x: View<u32, 2>, mut out: PerRow<u32>) {
    for row in out.rows(x.shape()[1]) {
        out.set(&row, row.sum_of(x.row(row.index()), |value| value));
    }
}
