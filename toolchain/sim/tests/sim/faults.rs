//! What would fault on a GPU ends the launch with an error, and harms nothing else.

use ferrokern_abi::Dim3;
use ferrokern_sim::Location;
use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::hopper::wgmma;
use ferrokern_std::{shared, thread, vector};

use crate::launch::{panic_of, per_thread};

const BLOCK: Dim3 = Dim3::new(0, 1, 0);
const THREAD: Dim3 = Dim3::new(2, 0, 1);
const PANIC_LINE: u32 = line!() + 5;
per_thread! {
    fn panic_between_barriers() -> u32 {
        thread::sync_threads();
        if (thread::block_idx(), thread::thread_idx()) == (BLOCK, THREAD) {
            panic!("lost {} marbles", thread::block_dim_x());
        }
        thread::sync_threads();
        thread::index_1d()
    }
}

#[test]
fn a_panic_names_its_place_block_and_thread() {
    let error = panic_between_barriers(Dim3::new(2, 2, 1), Dim3::new(4, 2, 2), 0).unwrap_err();
    assert_eq!((error.block, error.thread), (BLOCK, THREAD));
    let place = Location { file: file!().into(), line: PANIC_LINE, column: 13 };
    let text = format!("block (0, 1, 0), thread (2, 0, 1) panicked at {place}: lost 4 marbles");
    assert_eq!(error.to_string(), text);
    assert_eq!(panic_of(error), (place, "lost 4 marbles".into()));
}

#[test]
fn a_launch_works_after_one_that_panicked() {
    panic_between_barriers(Dim3::new(1, 2, 1), Dim3::new(4, 2, 2), 0).unwrap_err();
    assert_eq!(panic_between_barriers(2, 40, 0).unwrap(), Vec::from_iter(0..80));
}

#[test]
fn a_panic_unwinds_the_waiting_threads_and_starts_no_other_block() {
    static UNWOUND: AtomicU32 = AtomicU32::new(0);
    static PASSED: AtomicU32 = AtomicU32::new(0);
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            UNWOUND.fetch_add(1, Ordering::Relaxed);
        }
    }
    per_thread! {
        fn last_thread_panics() -> () {
            let _guard = Guard;
            assert_ne!(thread::index_1d(), 7);
            thread::sync_threads();
            PASSED.fetch_add(1, Ordering::Relaxed);
        }
    }
    last_thread_panics(2, 8, 0).unwrap_err();
    assert_eq!((UNWOUND.load(Ordering::Relaxed), PASSED.load(Ordering::Relaxed)), (8, 0));
}

#[test]
fn a_misaligned_vector_access_is_blamed_on_the_kernel() {
    // Thread 0 is on a 16-byte boundary, and thread 1 is 8 bytes past it.
    fn place() -> *mut u32 {
        shared::dynamic_shared_mem::<u32>().wrapping_add(2 * thread::thread_idx_x() as usize)
    }
    per_thread! {
        fn load() -> [u32; 4] {
            // SAFETY: the launch has the memory, and the simulator checks the alignment first.
            unsafe { vector::load(place()) }
        }
    }
    per_thread! {
        fn store() -> () {
            // SAFETY: the launch has the memory, and the simulator checks the alignment first.
            unsafe { vector::store(place(), [1, 2, 3, 4]) }
        }
    }
    for error in [load(1, 2, 32).unwrap_err(), store(1, 2, 32).unwrap_err()] {
        assert_eq!(error.thread, Dim3::new(1, 0, 0));
        let (location, message) = panic_of(error);
        assert_eq!((&*location.file, &*message), (file!(), "misaligned vector access"));
    }
}

#[test]
fn a_product_needs_a_whole_warpgroup() {
    per_thread! {
        fn commit() -> () {
            // SAFETY: the simulator checks who takes part.
            unsafe { wgmma::commit() }
        }
    }
    commit(1, 128, 0).unwrap();
    let error = commit(1, 96, 0).unwrap_err();
    assert!(error.to_string().ends_with("of which 96 of 128 threads have come"), "{error}");
}
