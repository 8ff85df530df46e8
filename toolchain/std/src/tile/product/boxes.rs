//! Writes a matrix from registers to shared memory, in the swizzled boxes that TMA and tensor cores read.

use core::array::from_fn;
use core::hint::select_unpredictable;

use ferrokern_abi::pipeline::{Form, WARP_ROWS};

use super::current::is_elected;
use super::fragments::{Fragments, Place};
use super::matrix::Reader;
use super::roles::{form, lane, reconverge, warp};
use super::stage::{Geometry, Staged};
use crate::entry::unrolled;
use crate::hopper::tma;
use crate::hopper::warpgroup::store_matrices;
use crate::tile::threads::WARP;
use crate::{Plain, platform, vector};

/// The boxes of one warp. Each has 16 rows.
pub(super) struct Boxes<T, const R: usize, const C: usize>(T);

impl<T: Plain, const R: usize, const C: usize> Boxes<T, R, C> {
    pub const GEOMETRY: Geometry = Geometry::of::<T>(WARP_ROWS, C);
    pub const COUNT: usize = Fragments::<R, C>::ROW_GROUPS * Self::GEOMETRY.boxes;

    /// The row group and the first column of the box `part`.
    #[inline(always)]
    pub fn group_and_column(part: usize) -> (usize, usize) {
        let Geometry { boxes, width, .. } = Self::GEOMETRY;
        (part / boxes, part % boxes * width / size_of::<T>())
    }

    /// Writes the box `part` to `buffer`.
    ///
    /// # Safety
    /// The whole warp must make this call, as a consumer whose buffer is free.
    #[inline(always)]
    pub unsafe fn write(items: Reader<'_, T, R, C>, part: usize, buffer: *mut u8) {
        let (geometry, (group, column)) = (Self::GEOMETRY, Self::group_and_column(part));
        let pairs = geometry.width / size_of::<T>() / 4;
        // The addresses that follow from it would otherwise be kept in registers during the products.
        let lane = platform::computed(lane() as u32) as usize % WARP;
        // SAFETY: these are the lane's own places, and so is where each goes. A pair of 16-bit items is a `u32`.
        unsafe {
            let own_pair = |number: usize| {
                items.pair(Place {
                    down: 2 * group + number % 2,
                    across: column / 4 + number / 2 * 2,
                })
            };
            if const { size_of::<T>() == 2 } && form() == Form::Hopper {
                let own = geometry.locate(lane % WARP_ROWS, lane / WARP_ROWS * 16);
                for four in unrolled(0..pairs / 4) {
                    let words =
                        from_fn(|number| core::mem::transmute_copy(&own_pair(4 * four + number)));
                    store_matrices(buffer.add(geometry.moved(own, 0, four * 32) as usize), words);
                }
                return;
            }
            // Half a warp stores at a time. With 32-bit items, the swizzle puts the same columns of two
            // neighbouring rows in the same banks, so odd rows begin with the second half of the box.
            let is_rotated =
                const { size_of::<T>() == 4 && Self::GEOMETRY.width == 128 } && lane & 4 != 0;
            let own = geometry
                .locate(lane / 4, lane % 4 * 2 * size_of::<T>() + usize::from(is_rotated) * 64);
            for number in unrolled(0..pairs) {
                let offset = geometry.moved(own, number % 2 * 8, number / 2 * 8 * size_of::<T>());
                let (other, pair) = (own_pair(number ^ (pairs / 2)), own_pair(number));
                let pair: [T; 2] =
                    from_fn(|at| select_unpredictable(is_rotated, other[at], pair[at]));
                vector::store(buffer.add(offset as usize).cast(), pair);
            }
        }
    }
}

/// Each warp writes its rows to buffers of its own, a box at a time, and calls `send` with the box's corner in
/// `array`. With a buffer for each box, one fence does for all. With two, it fills one while TMA reads the other.
///
/// # Safety
/// The whole warp must make this call, as a consumer on Hopper. `array` must be an output with boxes as wide
/// as these, and `origin` must fit 31 bits. `send` must start one store by TMA from the buffer.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
pub(super) unsafe fn send_boxes<T: Plain, const N: usize, const R: usize, const C: usize>(
    array: &Staged<T, N>,
    origin: [usize; N],
    items: Reader<'_, T, R, C>,
    send: impl Fn([u32; N], *const T),
) {
    // LLVM would hoist every corner and address out of the kernel's loops, and keep each in a register.
    let (warp, buffers) = platform::computed((warp() as u32, u32::from(array.ring.stages)));
    let (origin, parts) = (platform::computed(origin.map(|at| at as u32)), Boxes::<T, R, C>::COUNT);
    let box_bytes = Boxes::<T, R, C>::GEOMETRY.box_bytes();
    let buffer = |at: u32| array.stage(warp * buffers + at, box_bytes);
    // SAFETY: the whole warp is here, and has waited until TMA has read the buffer.
    let write = |part: usize, at: u32| unsafe { Boxes::write(items, part, buffer(at)) };
    let send = |part: usize, at: u32| {
        let (group, column) = Boxes::<T, R, C>::group_and_column(part);
        let mut corner: [u32; N] = from_fn(|axis| origin[N - 1 - axis]);
        corner[0] += column as u32;
        corner[1] += Fragments::<R, C>::row_of_warp(warp as usize, group) as u32;
        // TMA skips a box that lies outside the array, but its corner must be aligned, and not negative.
        if (corner[0] | corner[1]) > i32::MAX as u32 {
            (corner[0], corner[1]) = (0, i32::MAX as u32);
        }
        send(corner, buffer(at).cast());
    };
    let publish = || {
        tma::fence();
        platform::sync_warp(u32::MAX);
    };
    // Only the elected lane has stores to wait for. They may be those of another output with the same buffers.
    tma::wait_for_reads::<0>();
    platform::sync_warp(u32::MAX);
    if parts == 1 || buffers as usize >= parts {
        unrolled(0..parts).for_each(|part| write(part, part as u32));
        publish();
        if is_elected() {
            unrolled(0..parts).for_each(|part| send(part, part as u32));
        }
    } else {
        for part in unrolled(0..parts) {
            match buffers {
                1 => tma::wait_for_reads::<0>(),
                _ => tma::wait_for_reads::<1>(),
            }
            platform::sync_warp(u32::MAX);
            let at = part as u32 & u32::from(buffers > 1);
            write(part, at);
            publish();
            if is_elected() {
                send(part, at);
            }
        }
    }
    reconverge();
}
