//! Kernels whose threads work together, or ask the driver for something.

extern crate alloc;

use alloc::vec::Vec;
use core::mem::MaybeUninit;

use ferrokern_std::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use ferrokern_std::atomic::{AtomicF32, AtomicF64, AtomicI32, AtomicI64, AtomicU32, AtomicU64};
use ferrokern_std::prelude::*;

/// The element that an `Output` gives this thread first.
fn rank() -> usize {
    let block = thread::block_dim();
    let blocks_before = thread::grid_dim().rank_of(thread::block_idx());
    (blocks_before * block.volume() + block.rank_of(thread::thread_idx())) as usize
}

#[kernel]
pub fn warp_reductions(values: &[i64], stays: &[bool], out: Output<[i64; 2]>) {
    if !stays[rank()] {
        return;
    }
    let value = values[rank()];
    let results = [warp::sum(value), warp::reduce(value, i64::max)];
    for (_, slot) in out {
        *slot = results;
    }
}

#[kernel]
pub fn block_reductions(values: &[i64], stays: &[bool], out: Output<[i64; 2]>) {
    if !stays[rank()] {
        return;
    }
    let value = values[rank()];
    let results = [block::sum(value), block::reduce(value, i64::max)];
    for (_, slot) in out {
        *slot = results;
    }
}

/// Each round's scratch memory is the next one's too.
#[kernel]
pub fn repeated_block_sums(rounds: u32, out: Output<u32>) {
    let total = (0..rounds).map(|round| block::sum(round ^ thread::thread_idx_x())).sum();
    for (_, slot) in out {
        *slot = total;
    }
}

#[kernel(T = [f32, f64])]
pub fn float_block_sum<T: GpuFloat>(values: &[T], out: Output<T>) {
    let sum = block::sum(values[rank()]);
    for (_, slot) in out {
        *slot = sum;
    }
}

#[kernel]
pub fn block_argmax(values: &[f32], out: Output<u32>) {
    let candidate = (values[rank()], thread::thread_idx_x());
    let (_, position) = block::reduce(candidate, |a, b| if b.0 > a.0 { b } else { a });
    for (_, slot) in out {
        *slot = position;
    }
}

#[kernel]
pub fn exchanges(values: &[u64], out: Output<[u64; 6]>) {
    let value = values[rank()];
    let results = [
        warp::lane_id().into(),
        warp::ballot(value % 2 == 1).into(),
        warp::shuffle(value, 7),
        warp::shuffle_up(value, 2),
        warp::shuffle_down(value, 2),
        warp::shuffle_xor(value, 9),
    ];
    for (_, slot) in out {
        *slot = results;
    }
}

#[kernel]
pub fn shuffles_by(by: u32, out: Output<[u32; 5]>) {
    let lane = warp::lane_id();
    let results = [
        warp::shuffle(lane, by),
        warp::shuffle_up(lane, by),
        warp::shuffle_down(lane, by),
        warp::shuffle_xor(lane, by),
        warp::shuffle_down(lane, 33),
    ];
    for (_, slot) in out {
        *slot = results;
    }
}

/// Every lane makes the call, and those in `mask` count the arrivals that they see after it.
#[kernel]
pub fn arrivals_in_mask(mask: u32, arrived: &AtomicU32, out: Output<u32>) {
    let takes_part = mask >> warp::lane_id() & 1;
    arrived.fetch_add(takes_part, Relaxed);
    warp::sync_warp(mask);
    for (_, slot) in out {
        *slot = takes_part * arrived.load(Relaxed);
    }
}

macro_rules! integer_atomics {
    ($($name:ident: $integer:ty, $atomic:ty;)*) => {$(
        #[kernel]
        pub fn $name(values: &[$integer], cells: &[$atomic]) {
            for i in thread::grid_stride(values.len()) {
                let value = values[i];
                cells[0].fetch_add(value, Relaxed);
                cells[1].fetch_sub(value, SeqCst);
                cells[2].fetch_max(value, Relaxed);
                cells[3].fetch_min(value, AcqRel);
                cells[4].fetch_xor(value, Relaxed);
                let multiply = |product: $integer| Some(product.wrapping_mul(value | 1));
                cells[5].fetch_update(Relaxed, Relaxed, multiply).unwrap();
            }
        }
    )*};
}

integer_atomics! {
    atomics_int32: i32, AtomicI32;
    atomics_uint32: u32, AtomicU32;
    atomics_int64: i64, AtomicI64;
    atomics_uint64: u64, AtomicU64;
}

#[kernel]
pub fn float_atomics(values: &[f32], singles: &[AtomicF32], doubles: &[AtomicF64]) {
    for i in thread::grid_stride(values.len()) {
        singles[0].fetch_add(values[i], Relaxed);
        singles[1].fetch_sub(values[i], SeqCst);
        doubles[0].fetch_add(values[i].into(), Relaxed);
        doubles[1].fetch_sub(values[i].into(), SeqCst);
    }
}

/// Adds each value to its cell, and also to copies of the cell in both kinds of shared memory.
///
/// # Safety
/// There is one thread, and 4 bytes of shared memory.
#[kernel]
pub unsafe fn add_in_each_memory(values: &[f32], cells: &[AtomicF32], out: Output<[f32; 3]>) {
    for (i, slot) in out {
        let old = cells[i].fetch_add(values[i], Relaxed);
        let add_at = |place: *mut f32| {
            // SAFETY: the memory is aligned, and is used only through this atomic.
            let cell = unsafe { AtomicF32::from_ptr(place) };
            cell.store(old, Relaxed);
            cell.fetch_add(values[i], Relaxed);
            cell.load(Relaxed)
        };
        *slot = [old, add_at(shared::dynamic_shared_mem()), add_at(shared_array![f32; 1])];
    }
}

#[kernel]
pub fn swap_floats(single: &AtomicF32, double: &AtomicF64, out: Output<[f64; 2]>) {
    for (i, slot) in out {
        *slot = [single.swap(i as f32, Relaxed).into(), double.swap(i as f64, AcqRel)];
    }
}

#[kernel]
pub fn sum_by_label(points: View<f32, 2>, labels: &[u8], sums: &[[AtomicF32; 3]]) {
    for i in thread::grid_stride(labels.len()) {
        for (axis, sum) in sums[usize::from(labels[i])].iter().enumerate() {
            sum.fetch_add(points[[i, axis]], Relaxed);
        }
    }
}

#[kernel]
pub fn take_tickets(next: &[AtomicU32], out: Output<u32>) {
    for (_, slot) in out {
        *slot = next[0].fetch_add(1, Relaxed);
    }
}

/// # Safety
/// Each block has 96 threads, and each thread one element.
#[kernel]
pub unsafe fn reverse_in_static_shared(values: &[f64], out: Output<f64>) {
    #[address_space(shared)]
    static mut TILE: [MaybeUninit<f64>; 96] = [MaybeUninit::uninit(); 96];

    let t = thread::thread_idx_x() as usize;
    // SAFETY: each thread writes its own element.
    unsafe { TILE[t].write(values[rank()]) };
    thread::sync_threads();
    for (_, slot) in out {
        // SAFETY: every element was written before the barrier.
        *slot = unsafe { TILE[95 - t].assume_init() };
    }
}

/// Keeps the block's number in a shared static until all blocks have started.
///
/// # Safety
/// Each block has one thread.
#[kernel]
pub unsafe fn keep_while_waiting(arrived: &AtomicU32, out: Output<u32>) {
    let kept = shared_array![u32; 1];
    // SAFETY: the block's only thread writes it.
    unsafe { kept.write_volatile(thread::block_idx_x()) };
    arrived.fetch_add(1, SeqCst);
    while arrived.load(SeqCst) < thread::grid_dim_x() {}
    for (_, slot) in out {
        // SAFETY: it was written above.
        *slot = unsafe { kept.read_volatile() };
    }
}

/// The reduction in the middle must leave the caller's shared memory alone.
///
/// # Safety
/// There is shared memory for one element of each thread.
#[kernel(T = [u8, f64])]
pub unsafe fn reverse_in_dynamic_shared<T: Plain>(values: &[T], out: Output<T>) {
    let (tile, t) = (shared::dynamic_shared_mem::<T>(), thread::thread_idx_x() as usize);
    // SAFETY: each thread writes its own element.
    unsafe { tile.add(t).write(values[rank()]) };
    thread::sync_threads();
    let threads: usize = block::sum(1);
    for (_, slot) in out {
        // SAFETY: every element was written before the barrier.
        *slot = unsafe { tile.add(threads - 1 - t).read() };
    }
}

/// # Safety
/// There are 4 bytes of shared memory.
#[kernel]
pub unsafe fn sum_by_shared_atomic(values: &[f32], out: Output<f32>) {
    // SAFETY: the memory is aligned, and is used only through this atomic.
    let total = unsafe { AtomicF32::from_ptr(shared::dynamic_shared_mem()) };
    total.store(0.0, Relaxed);
    thread::sync_threads();
    total.fetch_add(values[rank()], Relaxed);
    thread::sync_threads();
    for (_, slot) in out {
        *slot = total.load(Relaxed);
    }
}

/// # Safety
/// Both pointers are aligned to 16 bytes, and hold `fours` groups of four values.
#[kernel]
pub unsafe fn reverse_each_four(source: *const f32, target: *mut f32, fours: usize) {
    for i in thread::grid_stride(fours) {
        // SAFETY: the group is in range and aligned, and no other thread has it.
        unsafe {
            let [a, b, c, d] = vector::load(source.add(4 * i));
            vector::store(target.add(4 * i), [d, c, b, a]);
        }
    }
}

#[kernel]
pub fn median_on_the_heap(rows: &[[i32; 9]], out: Output<i32>) {
    for (i, slot) in out {
        let mut sorted = Vec::new();
        for value in rows[i] {
            sorted.insert(sorted.partition_point(|&other| other < value), value);
        }
        *slot = sorted[4];
    }
}

#[kernel]
pub fn greet(values: &[f32]) {
    let i = rank();
    println!("thread {i} has {:.2}, 100%s {:?}", values[i], Some("é"));
}

#[kernel]
pub fn count_aloud() {
    for number in 1..=3 {
        print!("{number} ");
    }
    println!();
    println!("{:->1000}", "end");
}
