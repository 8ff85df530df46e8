//! Kernels whose threads are out of step, and some that are not.

use core::mem::MaybeUninit;

use ferrokern_std::atomic::{AtomicF32, AtomicU32, Ordering};
use ferrokern_std::prelude::*;

const THREADS: usize = 64;

#[kernel]
pub fn different_barriers(out: Output<u32>) {
    let is_even = thread::thread_idx_x() % 2 == 0;
    if is_even {
        thread::sync_threads(); // The even threads' barrier.
    }
    if !is_even {
        thread::sync_threads(); // The odd threads' barrier.
    }
    for (_, slot) in out {
        *slot = 1;
    }
}

/// Lane 0 waits for the block, while the others wait for lane 0.
#[kernel]
pub fn endless_wait(out: Output<u32>) {
    if warp::lane_id() != 0 {
        warp::sync_warp(u32::MAX);
    }
    thread::sync_threads();
    for (_, slot) in out {
        *slot = 1;
    }
}

/// Reads both kinds of shared memory before writing them, so a later block could see the values.
///
/// # Safety
/// Each block has one thread, and 8 bytes of dynamic shared memory.
#[kernel]
pub unsafe fn read_unwritten_shared(out: Output<[f64; 2]>) {
    #[address_space(shared)]
    static mut CELL: MaybeUninit<f64> = MaybeUninit::uninit();

    let cells = [(&raw mut CELL).cast::<f64>(), shared::dynamic_shared_mem()];
    for (_, slot) in out {
        for (seen, cell) in slot.iter_mut().zip(cells) {
            // SAFETY: the block has no other thread, and `cpu` and `sim` fill the memory first.
            unsafe {
                *seen = cell.read_volatile();
                cell.write_volatile(1.0);
            }
        }
    }
}

/// # Safety
/// There is one block of `THREADS` threads. Without `wait`, it races.
#[kernel]
pub unsafe fn reverse(wait: bool, values: &[f32], out: Output<f32>) {
    #[address_space(shared)]
    static mut TILE: [MaybeUninit<f32>; THREADS] = [MaybeUninit::uninit(); THREADS];

    let t = thread::thread_idx_x() as usize;
    // SAFETY: each thread writes its own element.
    unsafe { TILE[t].write(values[t]) };
    if wait {
        thread::sync_threads();
    }
    for (i, slot) in out {
        // SAFETY: the barrier follows every write.
        *slot = unsafe { TILE[THREADS - 1 - i].assume_init() };
    }
}

#[kernel]
pub fn last_thread_wins(winner: &[AtomicU32]) {
    winner[0].store(thread::index_1d(), Ordering::Relaxed);
}

#[kernel]
pub fn last_thread_wins_after_a_barrier(winner: &[AtomicU32]) {
    thread::sync_threads();
    last_thread_wins(winner);
}

#[kernel]
pub fn highest_thread_wins(winner: &[AtomicU32]) {
    winner[0].fetch_max(thread::index_1d(), Ordering::Relaxed);
}

#[kernel]
pub fn float_sum(values: &[f32], total: &[AtomicF32]) {
    for i in thread::grid_stride(values.len()) {
        total[0].fetch_add(values[i], Ordering::Relaxed);
    }
}

#[kernel]
pub fn add_block_sum(values: &[f32], out: Output<f32>) {
    let sum = block::sum(values[thread::index_1d() as usize]);
    for (_, slot) in out {
        *slot += sum;
    }
}
