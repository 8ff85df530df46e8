//! Every thread's update counts, once.

use ferrokern_std::atomic::{AtomicF32, AtomicF64, AtomicI64, AtomicU32, Ordering};
use ferrokern_std::thread;

use crate::launch::per_thread;

#[test]
fn integer_updates_of_all_blocks_are_kept() {
    static TICKETS: AtomicU32 = AtomicU32::new(0);
    static LOWEST: AtomicI64 = AtomicI64::new(0);
    per_thread! {
        fn take_ticket() -> u32 {
            LOWEST.fetch_min(-i64::from(thread::index_1d()), Ordering::Relaxed);
            TICKETS.fetch_add(1, Ordering::AcqRel)
        }
    }
    let mut tickets = take_ticket(3, 50, 0).unwrap();
    tickets.sort();
    assert_eq!(tickets, Vec::from_iter(0..150));
    assert_eq!(LOWEST.load(Ordering::Relaxed), -149);
}

#[test]
fn float_additions_return_the_old_value_and_are_kept() {
    static SINGLE: AtomicF32 = AtomicF32::new(0.0);
    static DOUBLE: AtomicF64 = AtomicF64::new(1e12);
    per_thread! {
        fn add_a_half() -> f32 {
            DOUBLE.fetch_sub(0.25, Ordering::SeqCst);
            SINGLE.fetch_add(0.5, Ordering::Relaxed)
        }
    }
    let mut seen = add_a_half(2, 3, 0).unwrap();
    seen.sort_by(f32::total_cmp);
    assert_eq!(seen, [0.0, 0.5, 1.0, 1.5, 2.0, 2.5]);
    assert_eq!(SINGLE.load(Ordering::Relaxed), 3.0);
    assert_eq!(DOUBLE.load(Ordering::Relaxed), 1e12 - 1.5);
}

#[test]
fn a_float_swap_loses_no_value() {
    static CELL: AtomicF32 = AtomicF32::new(-1.0);
    per_thread! {
        fn exchange() -> f32 { CELL.swap(thread::index_1d() as f32, Ordering::AcqRel) }
    }
    let mut values = exchange(1, 3, 0).unwrap();
    values.push(CELL.load(Ordering::Relaxed));
    values.sort_by(f32::total_cmp);
    assert_eq!(values, [-1.0, 0.0, 1.0, 2.0]);
}
