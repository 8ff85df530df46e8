//! An input whose tiles the producer copies into a ring of stages.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_abi::pipeline::{Form, WARPGROUP};

use super::chunks::CHUNK;
use super::lease::{Holdings, Lease};
use super::operand::Operand;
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
        self.array.shape
    }
}

impl<T: Plain, const N: usize, const R: usize, const C: usize> Operands<'_, T, N, Shape2<R, C>> {
    const GEOMETRY: Geometry = Geometry::of::<T>(R, C);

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
        check_place();
        assert!(
            !self.holdings.has_lease,
            "the last tile of these operands was forgotten, and not dropped"
        );
        let (column, items) = (origin[N - 1], CHUNK / size_of::<T>());
        check!(
            column.is_multiple_of(items),
            "a tile starts at column {}, not at a multiple of {}",
            column,
            items
        );
        let (ring, origin) = (self.array.ring, origin.map(usize::cast_signed));
        let (slot, parity) = (Slot(u32::from(ring.first_slot) + self.next), self.parity);
        let stage = self.array.stage(self.next, Self::GEOMETRY.bytes());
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
                    chunks::copy_share::<T, N, R, C>(&self.array, thread, origin, stage, false)
                });
            } else if is_producer() {
                current::wait_until_free(slot, parity);
                self.fill(origin, stage, slot);
            } else if !self.holdings.is_next_filled {
                current::wait_until_filled(slot, parity);
            }
            Operand::new(stage, Lease::new(slot, next, &mut self.holdings))
        }
    }

    /// # Safety
    /// All threads of the producer must make this call, for a stage that is free.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    unsafe fn fill(&self, origin: [isize; N], stage: *mut u8, slot: Slot) {
        let geometry = Self::GEOMETRY;
        // SAFETY: the stage has room for all boxes, and the phase lacks the producers' arrivals. `load` has
        // checked the column. A coordinate that is replaced, or that wraps, is outside any array.
        unsafe {
            let filled = slot.filled();
            match form() {
                Form::Hopper => {
                    let narrow = |at: isize| i32::try_from(at).unwrap_or(i32::MIN).cast_unsigned();
                    let mut corner: [u32; N] = from_fn(|axis| narrow(origin[N - 1 - axis]));
                    filled.arrive_expecting(geometry.bytes() as u32);
                    for part in unrolled(0..geometry.boxes) {
                        self.map.load(corner, stage.add(part * geometry.box_bytes()), filled);
                        corner[0] =
                            corner[0].wrapping_add((geometry.width / size_of::<T>()) as u32);
                    }
                }
                Form::Ampere => {
                    chunks::copy_share::<T, N, R, C>(&self.array, thread(), origin, stage, true);
                    filled.arrive_after_copies();
                }
                Form::Turing => {
                    chunks::copy_share::<T, N, R, C>(&self.array, thread(), origin, stage, false);
                    barrier::arrive(filled, true, WARPGROUP as u32);
                }
            }
        }
    }
}
