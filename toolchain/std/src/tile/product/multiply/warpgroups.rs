//! A product by `wgmma`, which runs in the background.

use core::mem::transmute_copy;
use core::slice;

use ferrokern_abi::pipeline::Form;

use super::{Factor, Left, Source, room, words};
use crate::entry::unrolled;
use crate::hopper::shared_address;
use crate::hopper::wgmma::{self, Descriptor};
use crate::platform;
use crate::tile::product::fragments::Fragments;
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
    is_fresh: bool,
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
    let address = shared_address(stage.data) + start;
    let first = Descriptor::from_layout(address, width, leading as u32, 8 * width);
    if is_fresh { first.fresh_offset(further) } else { first.offset(further) }
}

/// The words of a left operand in registers, for each row group and then each step of K.
type Words = [[u32; 4]; 32];

/// ptxas runs the products one by one if any of their registers is written after the batch has begun, so this
/// comes first.
///
/// # Safety
/// All consumers must make this call, for a type that `wgmma` takes.
#[inline(always)]
unsafe fn left_words<T: Factor, A: Left<T, R, K>, const R: usize, const K: usize>(
    a: Source<'_, T, R, K>,
) -> Words {
    let (mut all, steps) = ([[0; 4]; 32], K / T::DEPTH);
    if const { !A::IS_SHARED }
        && let Source::Registers(a) = a
    {
        for part in unrolled(0..Fragments::<R, K>::ROW_GROUPS * steps) {
            // SAFETY: the caller guarantees whole warps, and a type whose word is a `u32`.
            all[part] = unsafe {
                words::from_registers(a, part / steps, part % steps)
                    .map(|word| platform::computed(transmute_copy::<_, u32>(&word)))
            };
        }
    }
    all
}

/// Starts the product of one row `group` of A, and the `N` columns of B from `column` on.
///
/// # Safety
/// As for [`wgmma::multiply`]. `words` must be those of `a`, and `column` a multiple of 16 that is zero unless
/// B is K-major.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
unsafe fn multiply<
    T: Factor,
    A: Left<T, R, K>,
    const R: usize,
    const K: usize,
    const N: usize,
    const B: bool,
>(
    sums: &mut [Sum<T>],
    (a, words, group): (Source<'_, T, R, K>, &Words, usize),
    (b, column): (Stage<'_, T>, usize),
    accumulate: bool,
) {
    let (row, steps) = (Fragments::<R, K>::warpgroup_row(group), K / T::DEPTH);
    // Operands are borrowed where each takes part in several products. Such a loop has more descriptors than there
    // are uniform registers, so it is better to compute them again than to hoist them.
    let is_fresh = b.is_borrowed || matches!(a, Source::Shared(a) if a.is_borrowed);
    for step in unrolled(0..steps) {
        let (b, keep) = (descriptor::<T, B>(b, column, step, is_fresh), accumulate || step > 0);
        // SAFETY: the caller guarantees whole warpgroups, and that nothing changes until the wait.
        unsafe {
            match a {
                Source::Shared(a) if const { A::IS_TRANSPOSED } => {
                    wgmma::multiply::<T::Wide, N, false, B>(
                        sums,
                        descriptor(a, row, step, is_fresh),
                        b,
                        keep,
                    );
                }
                Source::Shared(a) if const { A::IS_SHARED } => {
                    wgmma::multiply::<T::Wide, N, true, B>(
                        sums,
                        descriptor(a, row, step, is_fresh),
                        b,
                        keep,
                    );
                }
                _ if const { !A::IS_SHARED } => wgmma::multiply_registers::<T::Wide, N, B>(
                    sums,
                    words[group * steps + step],
                    b,
                    keep,
                ),
                _ => {}
            }
        }
    }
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
    // SAFETY: the caller guarantees whole warpgroups, and that nothing changes until the wait.
    unsafe {
        let (words, sums) = (left_words::<T, A, R, K>(a), as_accumulators::<T>(sums));
        if accumulate {
            wgmma::settle(sums);
        }
        wgmma::begin();
        for group in unrolled(0..Fragments::<R, N>::ROW_GROUPS) {
            let sums = &mut sums[group * N / 2..];
            multiply::<T, A, R, K, N, B>(sums, (a, &words, group), (b, 0), accumulate);
        }
        wgmma::commit();
    }
}

/// Computes the product by itself, and adds it to `sums` by ordinary additions. There may be no registers for all
/// of it, so it goes by strips of one row group and `WIDTH` columns. While a warpgroup adds up a strip, the tensor
/// cores work for the other warpgroups.
///
/// # Safety
/// All consumers must make this call, for operands that `wgmma` takes, of which B is K-major. No product may be
/// adding to `sums`. `WIDTH` must divide `N`.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
unsafe fn add_strips<
    T: Factor<Sum = f32>,
    A: Left<T, R, K>,
    const R: usize,
    const K: usize,
    const N: usize,
    const B: bool,
    const WIDTH: usize,
>(
    sums: &mut [f32],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    // SAFETY: the caller guarantees whole warpgroups, and the type.
    let words = unsafe { left_words::<T, A, R, K>(a) };
    for strip in unrolled(0..Fragments::<R, N>::ROW_GROUPS * N / WIDTH) {
        let (group, column) = (strip * WIDTH / N, strip * WIDTH % N);
        let (product, sums) =
            (&mut [0.0; WIDTH][..WIDTH / 2], &mut sums[strip * WIDTH / 2..][..WIDTH / 2]);
        // SAFETY: the caller guarantees whole warpgroups and the operands, and the wait follows at once.
        unsafe {
            wgmma::begin();
            multiply::<T, A, R, K, WIDTH, B>(
                as_accumulators::<T>(product),
                (a, &words, group),
                (b, column),
                false,
            );
            wgmma::commit();
            finish::<T, 0>(product);
        }
        unrolled(0..WIDTH / 2).for_each(|at| sums[at] += product[at]);
        // LLVM would otherwise be free to leave the additions until after the next strip.
        wgmma::settle(sums);
    }
}

/// # Safety
/// As for [`add_strips`], whose width this chooses.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn add_promoted<
    T: Factor<Sum = f32>,
    A: Left<T, R, K>,
    const R: usize,
    const K: usize,
    const N: usize,
    const B: bool,
>(
    sums: &mut [f32],
    a: Source<'_, T, R, K>,
    b: Stage<'_, T>,
) {
    // A generic argument cannot be computed from others, so each possible one is listed.
    macro_rules! widths {
        ($($width:literal)*) => {
            match const { room::strip_width::<R, N>() } {
                $($width => add_strips::<T, A, R, K, N, B, $width>(sums, a, b),)*
                _ => add_strips::<T, A, R, K, N, B, N>(sums, a, b),
            }
        };
    }
    // SAFETY: the width divides `N`, and the caller guarantees the rest.
    unsafe { widths!(16 32 48 64 80 96 112 128) }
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
