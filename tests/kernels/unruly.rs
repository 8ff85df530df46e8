//! Kernels that spin, never end, overflow their stacks or panic without unwinding.
//!
//! There are no shared statics here, so `cpu` runs the blocks on all cores.

use core::hint::{black_box, spin_loop};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use ferrokern_std::prelude::*;

/// Each `style` is another way to wait until `cell` has reached `wanted`.
fn wait_for(cell: &AtomicU32, wanted: u32, style: u32) {
    let mut attempts = 0u64;
    match style {
        0 => while cell.load(Acquire) < wanted {},
        1 => while cell.fetch_add(0, AcqRel) < wanted {},
        // SAFETY: the pointer comes from a reference.
        2 => while unsafe { cell.as_ptr().read_volatile() } < wanted {},
        3 => {
            while cell.load(Acquire) < wanted {
                attempts = black_box(attempts + 1);
                spin_loop();
            }
        }
        _ => {
            while cell.load(Acquire) < wanted {
                attempts = black_box(attempts + 1);
            }
        }
    }
}

/// The threads take their tickets from the last to the first, which is against the order of turns.
#[kernel]
pub fn queue_up_backwards(style: u32, served: &AtomicU32, out: Output<u32>) {
    let (rank, count) = thread::rank_and_count();
    wait_for(served, (count - 1 - rank) as u32, style);
    let ticket = served.fetch_add(1, Release);
    for (_, slot) in out {
        *slot = ticket;
    }
}

/// Two barriers over the whole grid, with each block's sums in progress around them.
#[kernel]
pub fn meet_across_the_grid(style: u32, arrived: &AtomicU32, out: Output<u32>) {
    let mut total = 0;
    for round in 1..=2 {
        total += block::sum(thread::block_idx_x());
        if thread::thread_idx_x() == 0 {
            arrived.fetch_add(1, Release);
            wait_for(arrived, round * thread::grid_dim_x(), style);
        }
        thread::sync_threads();
    }
    for (_, slot) in out {
        *slot = total;
    }
}

/// All but the last warp poll together, so no single thread ever runs for long.
#[kernel]
pub fn poll_by_ballot(flag: &AtomicU32) {
    let (rank, count) = thread::rank_and_count();
    if rank == count - 1 {
        flag.store(1, Release);
    }
    while rank < count - 32 && warp::ballot(flag.load(Acquire) == 0) != 0 {}
}

#[kernel]
pub fn panic_while_others_spin(flag: &AtomicU32) {
    let (rank, count) = thread::rank_and_count();
    assert!(rank + 1 < count, "the flag is never set");
    wait_for(flag, 1, 0);
}

#[kernel]
pub fn never_end(how: u32) {
    match how {
        0 => loop {},
        1 => loop {
            black_box(block::sum(1));
        },
        2 => loop {
            black_box(vec![1u8; black_box(100_000)]);
        },
        3 => loop {
            println!("still here");
        },
        _ => {
            let mut bytes = vec![0u8; 1 << 26];
            loop {
                black_box(&mut bytes).fill(1);
            }
        }
    }
}

#[inline(never)]
fn descend(depth: u64, how: u32) -> u64 {
    match how {
        1 => drop(black_box(vec![0u8; 5000])),
        2 => print!("{}", black_box("")),
        3 => thread::sync_threads(),
        _ => {}
    }
    if depth == 0 { 0 } else { black_box(descend(depth - 1, how)) + 1 }
}

#[kernel]
pub fn recurse(depth: u64, how: u32, out: Output<u64>) {
    let reached = descend(depth, how);
    for (_, slot) in out {
        *slot = reached;
    }
}

#[kernel]
pub fn keep_a_huge_array(index: usize, out: Output<u8>) {
    // For a GPU, an array of this size would not compile.
    let mut bytes = [0u8; if cfg!(target_os = "cuda") { 8 } else { 3 << 20 }];
    for (_, slot) in out {
        *slot = black_box(&mut bytes)[index];
    }
}

#[kernel]
pub fn sum_in_blocks(out: Output<u32>) {
    let sum = block::sum(thread::index_1d());
    for (_, slot) in out {
        *slot = sum;
    }
}

struct PanicsWhenDropped;

impl Drop for PanicsWhenDropped {
    fn drop(&mut self) {
        panic!("in a destructor");
    }
}

extern "C" fn cannot_unwind() {
    panic!("behind the C ABI");
}

/// # Safety
/// It is run only on `sim`, which checks these preconditions, or with a `how` from 3 on.
#[kernel]
pub unsafe fn fail_hard(how: u32, values: &[u32]) {
    let index = black_box(values.len());
    // SAFETY: the checks end the thread before any of these has an effect.
    black_box(unsafe {
        match how {
            0 => *values.get_unchecked(index),
            1 => u32::MAX.unchecked_add(index as u32),
            2 => *values.as_ptr().byte_add(black_box(1)),
            3 => {
                cannot_unwind();
                0
            }
            4 => {
                let _guard = PanicsWhenDropped;
                values[index]
            }
            5 => black_box(vec![0u32; index << 58])[0],
            _ => panic!("{}", core::fmt::from_fn(|f| write!(f, "{}", values[black_box(9)]))),
        }
    });
}
