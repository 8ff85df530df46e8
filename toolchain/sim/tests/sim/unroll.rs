//! `#[unroll]` compiles on stable Rust, inside `#[kernel]` and `#[allow_unroll]`, and changes no result.

use ferrokern_abi::sim::Argument;
use ferrokern_std::{allow_unroll, kernel};

use crate::launch::launch;

#[allow_unroll]
fn triangle<const N: u32>() -> u32 {
    let mut sum = 0;
    #[unroll]
    'rows: for row in 0..N {
        #[unroll]
        for column in 0..N {
            if column > row {
                continue 'rows;
            }
            sum += 1;
        }
    }
    sum
}

#[kernel]
unsafe fn total(out: *mut u32) {
    let mut sum = triangle::<4>();
    #[unroll]
    for (value, weight) in [1, 2].into_iter().zip([100, 1000]) {
        sum += value * weight;
    }
    // SAFETY: the test passes the address of a `u32`, and launches one thread.
    unsafe { out.write(sum) }
}

#[test]
fn a_kernel_and_its_helper_may_have_it() {
    let mut sum = 0;
    let out = &raw mut sum;
    // SAFETY: the argument is the `out` that `total` needs.
    unsafe { launch(&TOTAL_KERNEL, 1, 1, &[Argument::of(&out)]).run() }.unwrap();
    assert_eq!(sum, 2110u32);
}
