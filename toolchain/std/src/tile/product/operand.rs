//! A tile in shared memory that tensor cores can read.

use core::marker::PhantomData;

use ferrokern_abi::pipeline::Form;

use super::boxes::Boxes;
use super::fragments::{Fragments, Place};
use super::lease::Lease;
use super::roles::{check_place, form, is_producer};
use super::scratch::{self, Scratch};
use super::stage::{Geometry, Stage};
use super::{Matrix, current};
use crate::Plain;
use crate::entry::unrolled;
use crate::hopper::tma;

/// A matrix of `R` rows and `C` columns in shared memory, as [`Operands::load`](super::Operands::load)
/// gives it. Dropping it frees its stage for a later load.
pub struct Operand<'a, T, const R: usize, const C: usize, const TRANSPOSED: bool = false> {
    data: *const u8,
    owner: Owner<'a>,
    items: PhantomData<&'a T>,
}

/// What keeps an operand's memory as it is.
pub(super) enum Owner<'a> {
    Ring(Lease<'a>),
    Scratch(Scratch),
    /// The operand that this one borrows.
    Other,
}

impl<'a, T: Plain, const R: usize, const C: usize> Operand<'a, T, R, C> {
    /// # Safety
    /// For a consumer, `data` must be a stage that holds such a tile for as long as `owner` lives.
    #[inline(always)]
    pub(super) unsafe fn new(data: *const u8, owner: Owner<'a>) -> Self {
        Self { data, owner, items: PhantomData }
    }

    /// The same matrix with its rows and columns exchanged. No item moves.
    #[inline(always)]
    pub fn transpose(self) -> Operand<'a, T, C, R, true> {
        Operand { data: self.data, owner: self.owner, items: PhantomData }
    }
}

impl<T: Plain, const R: usize, const C: usize, const TRANSPOSED: bool>
    Operand<'_, T, R, C, TRANSPOSED>
{
    /// The same matrix, borrowed. `x.by_ref().transpose()` leaves `x` for another product.
    #[inline(always)]
    pub fn by_ref(&self) -> Operand<'_, T, R, C, TRANSPOSED> {
        Operand { data: self.contents(), owner: Owner::Other, items: PhantomData }
    }

    /// Only a product of operands that have one can be left in the background.
    #[inline(always)]
    pub(super) fn lease(&self) -> Option<&Lease<'_>> {
        if let Owner::Ring(lease) = &self.owner { Some(lease) } else { None }
    }

    /// Its start, once all of it is there. All threads must make this call.
    #[inline(always)]
    #[track_caller]
    fn contents(&self) -> *const u8 {
        let Owner::Scratch(scratch) = &self.owner else { return self.data };
        check_place();
        scratch.contents()
    }

    /// Comes after ordinary loads. A ring's stage is fenced once, when it is released.
    #[inline(always)]
    fn note_reads(&self) {
        self.lease().map_or_else(fence_accesses, Lease::note_reads);
    }

    /// Its items in registers, where they can be changed before they are multiplied.
    #[inline(always)]
    #[track_caller]
    pub fn to_matrix(&self) -> Matrix<T, R, C> {
        let stage = self.stage();
        // SAFETY: only consumers are given places, and those are inside the matrix.
        let matrix = Matrix::from_places(|place| unsafe {
            if TRANSPOSED {
                return stage.item(Fragments::<R, C>::index(place));
            }
            let even = Place { across: place.across & !1, ..place };
            stage.pair(Fragments::<R, C>::index(even))[place.across % 2]
        });
        self.note_reads();
        matrix
    }

    #[inline(always)]
    pub(super) fn stage(&self) -> Stage<'_, T> {
        let geometry =
            const { if TRANSPOSED { Geometry::of::<T>(C, R) } else { Geometry::of::<T>(R, C) } };
        let is_borrowed = self.lease().is_none();
        Stage {
            data: self.contents(),
            geometry,
            transposed: TRANSPOSED,
            is_borrowed,
            items: PhantomData,
        }
    }
}

impl<T: Plain, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Copies it to shared memory, where it can be transposed, or be the right side of a product. Its first use
    /// waits for all warps. A kernel holds at most one such operand at a time.
    #[inline(always)]
    #[track_caller]
    pub fn to_operand<'a>(&self) -> Operand<'a, T, R, C> {
        const {
            assert!(
                R > 1
                    && (C * size_of::<T>()).is_multiple_of(32)
                    && size_of::<T>().is_power_of_two()
                    && size_of::<T>() <= 8,
                "an operand has all rows, each with a multiple of 32 bytes, in items of 1, 2, 4 or 8"
            );
        }
        Fragments::<R, C>::check();
        // SAFETY: all consumers are given the scratch, which has room for the tile. No product reads it any more,
        // because none with such an operand is left in the background.
        unsafe {
            let bytes = const { Geometry::of::<T>(R, C).bytes() };
            Operand::new(
                scratch::data(),
                Owner::Scratch(Scratch::written(bytes, |to| self.write_own(to))),
            )
        }
    }

    /// # Safety
    /// All consumers must make this call, with a free scratch.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), inline(never), track_caller)]
    unsafe fn write_own(&self, scratch: *mut u8) {
        let (items, geometry) = (self.reader(), const { Geometry::of::<T>(R, C) });
        // SAFETY: each warp writes its own rows. A row group starts at a multiple of 16 rows, where the swizzle
        // starts afresh.
        unsafe {
            if current::is_alone() {
                return Fragments::<R, C>::each(|at| {
                    let offset = geometry.locate(at.down, at.across * size_of::<T>());
                    scratch.add(offset as usize).cast::<T>().write(items.get(at));
                });
            }
            for part in unrolled(0..Boxes::<T, R, C>::COUNT) {
                let (group, column) = Boxes::<T, R, C>::group_and_column(part);
                let offset = geometry
                    .unswizzled(Fragments::<R, C>::warp_row(group), column * size_of::<T>());
                Boxes::write(items, part, scratch.add(offset as usize));
            }
        }
        fence_accesses();
    }
}

/// Comes after a consumer's ordinary loads or stores in an operand. TMA or `wgmma` could overtake those.
#[inline(always)]
pub(super) fn fence_accesses() {
    if form() == Form::Hopper && !current::is_alone() && !is_producer() {
        tma::fence();
    }
}
