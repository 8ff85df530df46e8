//! The threads of a block share memory, and other blocks do not see it.

use std::mem::MaybeUninit;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use ferrokern_std::prelude::*;

use crate::launch::per_thread;

/// # Safety
/// `tile` must be shared memory with a place for each thread, and all of them must call this.
unsafe fn index_of_opposite_thread(tile: *mut u32) -> u32 {
    let (i, last) = (thread::thread_idx_x() as usize, thread::block_dim_x() as usize - 1);
    // SAFETY: the caller guarantees a slot for each thread. The barrier orders writes before reads.
    unsafe {
        tile.add(i).write(thread::index_1d());
        thread::sync_threads();
        tile.add(last - i).read()
    }
}

fn two_reversed_blocks() -> Vec<u32> {
    (0..48).rev().chain((48..96).rev()).collect()
}

#[test]
fn static_memory_carries_values_between_threads() {
    per_thread! {
        fn reverse() -> u32 {
            #[address_space(shared)]
            static mut TILE: [MaybeUninit<u32>; 48] = [MaybeUninit::uninit(); 48];
            // SAFETY: a block has 48 threads.
            unsafe { index_of_opposite_thread((&raw mut TILE).cast()) }
        }
    }
    assert_eq!(reverse(2, 48, 0).unwrap(), two_reversed_blocks());
}

/// A launch fills all of the program's shared statics with NaNs, and `cargo test` runs tests at once.
#[test]
fn a_launch_on_another_system_thread_leaves_static_memory_alone() {
    static OTHER_HAS_RUN: (Mutex<bool>, Condvar) = (Mutex::new(false), Condvar::new());
    per_thread! {
        fn keep_seven() -> u32 {
            #[address_space(shared)]
            static mut PLACE: MaybeUninit<u32> = MaybeUninit::uninit();
            let place = (&raw mut PLACE).cast::<u32>();
            // SAFETY: the block has one thread.
            unsafe { place.write_volatile(7) };
            let (has_run, signal) = &OTHER_HAS_RUN;
            std::thread::spawn(move || {
                ferrokern_sim::run(1, 1, || ()).unwrap();
                *has_run.lock().unwrap() = true;
                signal.notify_one();
            });
            let patience = Duration::from_millis(200);
            drop(signal.wait_timeout_while(has_run.lock().unwrap(), patience, |it| !*it));
            // SAFETY: the block's only thread has written it.
            unsafe { place.read_volatile() }
        }
    }
    assert_eq!(keep_seven(1, 1, 0).unwrap(), [7]);
}

#[test]
fn dynamic_memory_carries_values_between_threads() {
    per_thread! {
        fn reverse() -> u32 {
            // SAFETY: the launch asks for four bytes for each thread.
            unsafe { index_of_opposite_thread(shared::dynamic_shared_mem()) }
        }
    }
    assert_eq!(reverse(2, 48, 48 * 4).unwrap(), two_reversed_blocks());
}

#[test]
fn dynamic_memory_is_aligned_and_has_the_size_asked_for() {
    per_thread! {
        fn layout() -> (usize, u32) {
            (shared::dynamic_shared_mem::<u8>().addr() % 1024, shared::dynamic_shared_bytes())
        }
    }
    assert_eq!(layout(1, 1, 1500).unwrap(), [(0, 1500)]);
}

#[test]
fn dynamic_memory_is_poisoned_again_for_each_block() {
    per_thread! {
        fn starts_as_nan() -> bool {
            let place = shared::dynamic_shared_mem::<f32>();
            // SAFETY: each thread has a float of its own, which the simulator has filled.
            unsafe { place.add(thread::thread_idx_x() as usize).replace(1.0).is_nan() }
        }
    }
    assert_eq!(starts_as_nan(3, 300, 300 * 4).unwrap(), [true; 900]);
}
