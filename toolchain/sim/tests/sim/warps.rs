//! Lanes exchange values as they do on a GPU.

use std::array;

use ferrokern_abi::Dim3;
use ferrokern_sim::Fault;
use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::{thread, warp};

use crate::launch::per_thread;

#[test]
fn lanes_are_counted_through_the_rows_of_a_block() {
    per_thread! {
        fn lane() -> u32 { warp::lane_id() }
    }
    let expected: Vec<_> = (0..32).chain(0..8).collect();
    assert_eq!(lane(1, Dim3::new(5, 4, 2), 0).unwrap(), expected);
}

#[test]
fn a_ballot_counts_the_live_lanes_of_its_own_warp() {
    per_thread! {
        fn multiples_of_three() -> u32 { warp::ballot(thread::index_1d().is_multiple_of(3)) }
    }
    let expected = [vec![0x4924_9249; 32], vec![0b1001_0010; 8]].concat();
    assert_eq!(multiples_of_three(1, 40, 0).unwrap(), expected);
}

#[test]
fn shuffle_reads_the_named_lane_modulo_32() {
    per_thread! {
        fn rotate() -> u32 { warp::shuffle(thread::index_1d(), warp::lane_id() + 5) }
    }
    let expected: Vec<_> = [5..32, 0..5, 37..64, 32..37].into_iter().flatten().collect();
    assert_eq!(rotate(1, 64, 0).unwrap(), expected);
}

#[test]
fn shuffle_up_leaves_the_lowest_lanes_their_own_values() {
    per_thread! {
        fn up() -> u32 { warp::shuffle_up(thread::index_1d(), 3) }
    }
    let expected: Vec<_> = [0..3, 0..29, 32..35, 32..61].into_iter().flatten().collect();
    assert_eq!(up(1, 64, 0).unwrap(), expected);
}

#[test]
fn shuffle_down_leaves_the_highest_lanes_their_own_values() {
    per_thread! {
        fn down() -> u32 { warp::shuffle_down(thread::index_1d(), 3) }
    }
    let expected: Vec<_> = [3..32, 29..32, 35..64, 61..64].into_iter().flatten().collect();
    assert_eq!(down(1, 64, 0).unwrap(), expected);
}

#[test]
fn shuffle_xor_moves_a_value_of_several_words() {
    per_thread! {
        fn swap_halves() -> [f64; 3] { warp::shuffle_xor([f64::from(warp::lane_id()); 3], 16) }
    }
    let expected: Vec<_> = (16..32).chain(0..16).map(|lane| [f64::from(lane); 3]).collect();
    assert_eq!(swap_halves(1, 32, 0).unwrap(), expected);
}

#[test]
fn a_lane_that_has_ended_reads_as_nan() {
    per_thread! {
        fn reads_nan() -> bool { warp::lane_id() < 3 && warp::shuffle_down(1.0_f32, 1).is_nan() }
    }
    assert_eq!(reads_nan(1, 4, 0).unwrap(), [false, false, true, false]);
}

#[test]
fn reduce_groups_gives_each_lane_its_groups_result() {
    per_thread! {
        fn sums() -> [u32; 3] {
            [1, 8, 32].map(|width| warp::reduce_groups(warp::lane_id(), width, |a, b| a + b))
        }
    }
    let expected: [_; 32] = array::from_fn(|lane| [lane as u32, [28, 92, 156, 220][lane / 8], 496]);
    assert_eq!(sums(1, 32, 0).unwrap(), expected);
}

#[test]
fn reduce_groups_puts_the_lower_lane_first() {
    per_thread! {
        fn leftmost() -> u32 { warp::reduce_groups(warp::lane_id(), 16, |low, _| low) }
    }
    assert_eq!(leftmost(1, 32, 0).unwrap(), [[0; 16], [16; 16]].concat());
}

#[test]
fn sync_warp_waits_only_for_the_lanes_in_its_mask() {
    static ARRIVED: AtomicU32 = AtomicU32::new(0);
    per_thread! {
        fn arrivals_seen() -> u32 {
            let mut seen = 0;
            if warp::lane_id() < 16 {
                ARRIVED.fetch_add(1, Ordering::Relaxed);
                warp::sync_warp(0xffff);
                seen = ARRIVED.load(Ordering::Relaxed);
            }
            thread::sync_threads();
            seen
        }
    }
    assert_eq!(arrivals_seen(1, 32, 0).unwrap(), [[16; 16], [0; 16]].concat());
}

#[test]
fn waiting_for_a_lane_that_is_at_a_barrier_is_an_error() {
    per_thread! {
        fn hang() -> () {
            if thread::thread_idx_x() != 37 {
                warp::sync_warp(u32::MAX);
            }
            thread::sync_threads();
        }
    }
    let error = hang(1, 64, 0).unwrap_err();
    assert!(matches!(error.fault, Fault::Deadlock(u32::MAX)), "{error}");
    assert_eq!(error.thread, Dim3::new(32, 0, 0));
}
