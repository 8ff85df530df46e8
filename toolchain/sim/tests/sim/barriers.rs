//! A barrier holds back the live threads of a block until all are there.

use ferrokern_abi::Dim3;
use ferrokern_sim::Fault;
use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::thread;

use crate::launch::per_thread;

#[test]
fn no_thread_of_the_largest_block_passes_early() {
    static ARRIVED: AtomicU32 = AtomicU32::new(0);
    per_thread! {
        fn arrivals_in_each_round() -> [u32; 3] {
            [(); 3].map(|()| {
                ARRIVED.fetch_add(1, Ordering::Relaxed);
                thread::sync_threads();
                let arrived = ARRIVED.load(Ordering::Relaxed);
                thread::sync_threads();
                arrived
            })
        }
    }
    assert_eq!(arrivals_in_each_round(1, 1024, 0).unwrap(), [[1024, 2048, 3072]; 1024]);
}

#[test]
fn threads_that_have_ended_are_not_waited_for() {
    static PASSED: AtomicU32 = AtomicU32::new(0);
    per_thread! {
        fn passes_seen() -> u32 {
            for _ in 0..thread::thread_idx_x() {
                PASSED.fetch_add(1, Ordering::Relaxed);
                thread::sync_threads();
            }
            PASSED.load(Ordering::Relaxed)
        }
    }
    // Thread `i` ends after `i` rounds, so the last one sees all of 39 + 38 + ... + 1.
    assert_eq!(passes_seen(1, 40, 0).unwrap()[39], 780);
}

#[test]
fn waiting_at_different_barriers_is_an_error_that_names_both() {
    const START: u32 = line!();
    per_thread! {
        fn diverge() -> () {
            if thread::thread_idx_x() < 40 {
                thread::sync_threads();
                return;
            }
            thread::sync_threads();
        }
    }
    let error = diverge(1, 64, 0).unwrap_err();
    assert_eq!(error.thread, Dim3::new(40, 0, 0));
    let Fault::DivergentBarrier(here, there) = error.fault else { panic!("{error}") };
    assert_eq!((here.file.as_str(), here.line), (file!(), START + 7));
    assert_eq!((there.file.as_str(), there.line), (file!(), START + 4));
}
