//! An input whose tiles the producer copies into a ring of stages.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_abi::pipeline::{Form, WARPGROUP};

use super::chunks::CHUNK;
use super::lease::{Holdings, Lease};
use super::operand::{Operand, Owner};
use super::roles::{check_place, form, is_producer, thread};
use super::signals::Slot;
use super::stage::{Geometry, Staged};
use super::{barrier, chunks, current};
use crate::Plain;
use crate::entry::unrolled;
use crate::hopper::tma::TensorMap;
use crate::tile::Shape2;

/// An array of `N` axes, from which a kernel loads tiles of the shape `S` to multiply them. The tiles span
/// its last two axes, and any others are batch axes.
///
/// It takes an array of any strides. The launch copies one whose rows are not contiguous, or not aligned
/// to 16 bytes.
pub struct Operands<'launch, T, const N: usize, S> {
    map: &'launch TensorMap,
    array: Staged<T, N>,
    /// The stage of the next load, and the parity of that use of it.
    next: u32,
    parity: u32,
    holdings: Holdings,
    shape: PhantomData<S>,
}

impl<'launch, T, const N: usize, S> Operands<'launch, T, N, S> {
    /// # Safety
    /// These must be the launch parameters that the host made for this type.
    #[inline(always)]
    pub(crate) unsafe fn from_launch(map: &'launch TensorMap, array: Staged<T, N>) -> Self {
        let holdings = Holdings::new(array.ring.stages);
        Self { map, array, next: 0, parity: 0, holdings, shape: PhantomData }
    }

    /// The length of each axis of the whole array.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.array.shape.map(crate::shape::narrow::<N>)
    }
}

impl<T: Plain, const N: usize, const R: usize, const C: usize> Operands<'_, T, N, Shape2<R, C>> {
    /// The tile whose first item is at `origin`. What lies outside the array is zero. An origin that has
    /// wrapped below zero lies before the array.
    ///
    /// The copy starts long before the kernel gets here, as soon as there is a free stage. So drop each
    /// operand when it has been used.
    ///
    /// # Panics
    /// Unless the last coordinate is a multiple of 16 bytes.
    #[inline(always)]
    #[track_caller]
    pub fn load(&mut self, origin: [usize; N]) -> Operand<'_, T, R, C> {
        // SAFETY: the host has made the stages and the tensor map for this shape.
        unsafe { self.load_parts([origin]) }
    }
}

/// The shape of an operand of `R` rows and `C` columns that is stacked from `PARTS` tiles, each of which has
/// an origin of its own, as the pages of a paged cache do. A part has a multiple of 16 rows.
#[derive(Clone, Copy, Debug)]
pub struct Stacked<const R: usize, const C: usize, const PARTS: usize>;

impl<T: Plain, const N: usize, const R: usize, const C: usize, const PARTS: usize>
    Operands<'_, T, N, Stacked<R, C, PARTS>>
{
    /// The tiles that start at `origins`, one below the other. Each is loaded as a whole tile would be.
    ///
    /// # Panics
    /// Unless each last coordinate is a multiple of 16 bytes.
    #[inline(always)]
    #[track_caller]
    pub fn load(&mut self, origins: [[usize; N]; PARTS]) -> Operand<'_, T, R, C> {
        // SAFETY: the host has made the stages and the tensor map for this shape.
        unsafe { self.load_parts(origins) }
    }
}

impl<T: Plain, const N: usize, S> Operands<'_, T, N, S> {
    /// # Safety
    /// A stage must have `R` rows of `C` items, and a box of the tensor map `R / PARTS` rows.
    #[inline(always)]
    #[track_caller]
    unsafe fn load_parts<const R: usize, const C: usize, const PARTS: usize>(
        &mut self,
        origins: [[usize; N]; PARTS],
    ) -> Operand<'_, T, R, C> {
        check_place();
        assert!(
            !self.holdings.has_lease,
            "the last tile of these operands was forgotten, and not dropped"
        );
        for part in unrolled(0..PARTS) {
            let (column, items) = (origins[part][N - 1], CHUNK / size_of::<T>());
            check!(
                column.is_multiple_of(items),
                "a tile starts at column {}, not at a multiple of {}",
                column,
                items
            );
        }
        let ring = self.array.ring;
        let (slot, parity) = (Slot(u32::from(ring.first_slot) + self.next), self.parity);
        let stage = self.array.stage(self.next, const { Geometry::of::<T>(R, C).bytes() });
        self.next += 1;
        if self.next == ring.stages.into() {
            (self.next, self.parity) = (0, parity ^ 1);
        }
        let next = (Slot(u32::from(ring.first_slot) + self.next), self.parity);
        // SAFETY: the host has given this parameter its own stages and slots. All threads make the same
        // loads in the same order, so they agree on the stage and the parity.
        unsafe {
            if current::is_alone() {
                (0..WARPGROUP).for_each(|thread| {
                    self.copy_share::<R, C, PARTS>(thread, origins, stage, false)
                });
            } else if is_producer() {
                current::wait_until_free(slot, parity);
                self.fill::<R, C, PARTS>(origins, stage, slot);
            } else if !self.holdings.is_next_filled {
                current::wait_until_filled(slot, parity);
            }
            Operand::new(stage, Owner::Ring(Lease::new(slot, next, &mut self.holdings)))
        }
    }

    /// # Safety
    /// All threads of the producer must make this call, for a stage that is free.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    unsafe fn fill<const R: usize, const C: usize, const PARTS: usize>(
        &self,
        origins: [[usize; N]; PARTS],
        stage: *mut u8,
        slot: Slot,
    ) {
        let geometry = const { Geometry::of::<T>(R, C) };
        // SAFETY: the stage has room for all boxes, and the phase lacks the producers' arrivals. `load` has
        // checked the column. A coordinate that is replaced, or that wraps, is outside any array.
        unsafe {
            let filled = slot.filled();
            match form() {
                Form::Hopper => {
                    let narrow = |at: usize| {
                        i32::try_from(at.cast_signed()).unwrap_or(i32::MIN).cast_unsigned()
                    };
                    filled.arrive_expecting(geometry.bytes() as u32);
                    for part in unrolled(0..PARTS) {
                        let mut corner: [u32; N] =
                            from_fn(|axis| narrow(origins[part][N - 1 - axis]));
                        for number in unrolled(0..geometry.boxes) {
                            let offset =
                                geometry.unswizzled(part * (R / PARTS), number * geometry.width);
                            self.map.load(corner, stage.add(offset as usize), filled);
                            corner[0] =
                                corner[0].wrapping_add((geometry.width / size_of::<T>()) as u32);
                        }
                    }
                }
                Form::Ampere => {
                    self.copy_share::<R, C, PARTS>(thread(), origins, stage, true);
                    filled.arrive_after_copies();
                }
                Form::Turing => {
                    self.copy_share::<R, C, PARTS>(thread(), origins, stage, false);
                    barrier::arrive(filled, true, WARPGROUP as u32);
                }
            }
        }
    }

    /// Copies one thread's share of each part, without TMA.
    ///
    /// # Safety
    /// As for [`chunks::copy_share`].
    #[inline(always)]
    unsafe fn copy_share<const R: usize, const C: usize, const PARTS: usize>(
        &self,
        thread: usize,
        origins: [[usize; N]; PARTS],
        stage: *mut u8,
        is_async: bool,
    ) {
        for part in unrolled(0..PARTS) {
            let offset = const { Geometry::of::<T>(R, C) }.unswizzled(part * (R / PARTS), 0);
            let origin = origins[part].map(usize::cast_signed);
            // SAFETY: the caller guarantees the stage, in which these are the part's rows. The swizzle
            // repeats after eight rows, so it is the same in each part.
            unsafe {
                let target = stage.add(offset as usize);
                chunks::copy_share::<T, N, R, C, PARTS>(
                    &self.array,
                    thread,
                    origin,
                    target,
                    is_async,
                );
            }
        }
    }
}
