//! Parameters arrive as the driver would pass them, and a launch with the wrong ones fails.

use ferrokern_abi::sim::Argument;
use ferrokern_std::atomic::{AtomicF32, Ordering};
use ferrokern_std::prelude::*;

use crate::launch::{launch, panic_of};

type Samples<'a> = &'a [f32];

#[kernel]
fn weighted_sum(x: Samples<'_>, weights: Constant<'_, [f32; 2]>, scale: u8, total: &AtomicF32) {
    let i = thread::index_1d() as usize;
    if let Some(value) = x.get(i) {
        total.fetch_add(value * weights[i % 2] * f32::from(scale), Ordering::Relaxed);
    }
}

#[test]
fn slices_constants_values_and_references_arrive() {
    let (x, weights, total) = ([1.0_f32, 2.0, 3.0, 4.0], [10.0_f32, 100.0], AtomicF32::new(0.0));
    let (data, total) = (x.as_ptr(), &total);
    let arguments = [
        Argument::of(&data),
        Argument::of(&3_usize),
        Argument::of(&weights),
        Argument::of(&2_u8),
        Argument::of(&total),
    ];
    // SAFETY: these are the kernel's parameters, with the slice as its address and a length.
    unsafe { launch(&WEIGHTED_SUM_KERNEL, 1, 8, &arguments).run() }.unwrap();
    assert_eq!(total.load(Ordering::Relaxed), 480.0);
}

#[kernel]
fn two_words(_first: u32, _second: u32) {}

fn complaint_about(arguments: &[Argument]) -> String {
    // SAFETY: any four bytes are a `u32`, and the entry point checks the count and the sizes.
    panic_of(unsafe { launch(&TWO_WORDS_KERNEL, 1, 1, arguments).run() }.unwrap_err()).1
}

#[test]
fn the_wrong_number_of_parameters_is_an_error() {
    let word = Argument::of(&1_u32);
    assert_eq!(complaint_about(&[word]), "the launch has too few parameters");
    assert_eq!(complaint_about(&[word; 3]), "the launch has too many parameters");
}

#[test]
fn a_parameter_of_the_wrong_size_is_an_error() {
    for wrong in [Argument::of(&1_u16), Argument::of(&1_u64)] {
        let complaint = complaint_about(&[Argument::of(&1_u32), wrong]);
        assert!(complaint.contains("a launch parameter has the wrong size"), "{complaint}");
    }
}
