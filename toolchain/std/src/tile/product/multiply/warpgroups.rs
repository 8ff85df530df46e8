//! A product by `wgmma`, which runs in the background.

use core::array::from_fn;
use core::mem::transmute_copy;
use core::slice;

use ferrokern_abi::pipeline::Form;

use super::{Factor, Left, Source};
use crate::entry::unrolled;
use crate::hopper::shared_address;
use crate::hopper::wgmma::{self, Descriptor};
use crate::platform;
use crate::tile::product::fragments::{Fragments, Place};
use crate::tile::product::roles::{form, is_producer};
use crate::tile::product::stage::Stage;

type Sum<T> = <<T as super::factor::Instructions>::Wide as wgmma::Factor>::Sum;

/// # Safety
/// `wgmma` must have products of `T`.
#[inline(always)]
unsafe fn as_accumulators<T: Factor>(sums: &mut [T::Sum]) -> &mut [Sum<T>] {
    // SAFETY: the two types are then the same.
    unsafe { slice::from_raw_parts_mut(sums.as_mut_ptr().cast(), sums.len()) }
}

/// The part of an operand from `outer` on, which is a row of A or a column of B, for one `step` of K.
#[inline(always)]
fn descriptor<T: Factor, const K_MAJOR: bool>(
    stage: Stage<'_, T>,
    outer: usize,
    step: usize,
) -> Descriptor<K_MAJOR> {
    let (geometry, depth) = (stage.geometry, step * T::DEPTH);
    let (start, further, leading) = match K_MAJOR {
        true => (geometry.unswizzled(outer, 0), geometry.unswizzled(0, depth * size_of::<T>()), 16),
        false => (
            geometry.unswizzled(0, outer * size_of::<T>()),
            geometry.unswizzled(depth, 0),
            geometry.box_bytes(),
        ),
    };
    let width = geometry.width as u32;
    Descriptor::from_layout(shared_address(stage.data) + start, width, leading as u32, 8 * width)
        .offset(further)
}

/// # Safety
/// All consumers must make this call, for operands that `wgmma` takes. Until [`finish`], they must keep
/// those, and not touch `sums`.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn start<
    T: Factor,
    A: Left<T, R, K>,
    const R: usize,
    const K: usize,
    const N: usize,
    const B: bool,
>(
    sums: &mut [T::Sum],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
    accumulate: bool,
) {
    let (groups, steps) = (Fragments::<R, N>::ROW_GROUPS, K / T::DEPTH);
    // ptxas runs the products one by one if any of their registers is written after the batch has begun.
    let mut words = [[0u32; 4]; 32];
    if const { !A::IS_SHARED } {
        for part in unrolled(0..groups * steps) {
            let (down, across) = (part / steps * 2, part % steps * 4);
            // SAFETY: these are the consumer's own places. A word of 16-bit floats is a `u32`.
            words[part] = from_fn(|i| unsafe {
                let item =
                    |lane| a.get(Place { down: down + i % 2, across: across + i / 2 * 2 + lane });
                platform::computed(transmute_copy::<_, u32>(&T::word(item)))
            });
        }
    }
    // SAFETY: the caller guarantees whole warpgroups, and that nothing changes until the wait.
    unsafe {
        let sums = as_accumulators::<T>(sums);
        if accumulate {
            wgmma::settle(sums);
        }
        wgmma::begin();
        for part in unrolled(0..groups * steps) {
            let (group, step) = (part / steps, part % steps);
            let (sums, row) = (&mut sums[group * N / 2..], Fragments::<R, N>::warpgroup_row(group));
            let (b, keep) = (descriptor::<T, B>(b, 0, step), accumulate || step > 0);
            match a {
                Source::Shared(a) if const { A::IS_TRANSPOSED } => {
                    wgmma::multiply::<T::Wide, N, false, B>(
                        sums,
                        descriptor(a, row, step),
                        b,
                        keep,
                    );
                }
                Source::Shared(a) if const { A::IS_SHARED } => {
                    wgmma::multiply::<T::Wide, N, true, B>(sums, descriptor(a, row, step), b, keep);
                }
                _ if const { !A::IS_SHARED } => {
                    wgmma::multiply_registers::<T::Wide, N, B>(sums, words[part], b, keep)
                }
                _ => {}
            }
        }
        wgmma::commit();
    }
}

/// Waits for all products, of which one may have been adding to the `count` words at `sums`. It does nothing
/// in a thread that cannot have started one.
///
/// # Safety
/// All threads must make this call, and nothing else may be using the words.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn settle(sums: *mut f32, count: usize) {
    if form() == Form::Hopper && !is_producer() {
        // SAFETY: the caller guarantees whole warpgroups, and the words.
        unsafe {
            wgmma::wait::<0>();
            wgmma::settle(slice::from_raw_parts_mut(sums, count));
        }
    }
}

/// # Safety
/// All consumers must make this call, for the `sums` of a [`start`] that at least `LATER` others followed.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn finish<T: Factor, const LATER: u32>(sums: &mut [T::Sum]) {
    // SAFETY: the caller guarantees whole warpgroups, and `start` has taken this type.
    unsafe {
        wgmma::wait::<LATER>();
        wgmma::settle(as_accumulators::<T>(sums));
    }
}
