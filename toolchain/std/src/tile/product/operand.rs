//! A tile in shared memory that tensor cores can read.

use core::marker::PhantomData;

use ferrokern_abi::pipeline::Form;

use super::fragments::{Fragments, Place};
use super::lease::Lease;
use super::roles::{form, is_producer};
use super::scratch::Scratch;
use super::stage::{Geometry, Stage};
use super::{Matrix, current};
use crate::Plain;
use crate::hopper::tma;
use crate::tile::Pure;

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
    Scratch(#[expect(dead_code, reason = "dropping it frees the scratch")] Scratch),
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
        Operand { data: self.data, owner: Owner::Other, items: PhantomData }
    }

    /// Only a product of operands that have one can be left in the background.
    #[inline(always)]
    pub(super) fn lease(&self) -> Option<&Lease<'_>> {
        if let Owner::Ring(lease) = &self.owner { Some(lease) } else { None }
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
        // SAFETY: only consumers are given places, and those are inside the matrix.
        let matrix = Matrix::from_places(|place| unsafe {
            if TRANSPOSED {
                return self.stage().item(Fragments::<R, C>::index(place));
            }
            let even = Place { across: place.across & !1, ..place };
            self.stage().pair(Fragments::<R, C>::index(even))[place.across % 2]
        });
        self.note_reads();
        matrix
    }

    /// A matrix of any shape, whose item at `[row, column]` is this operand's at the index that `source` gives
    /// for that. An item may be taken many times, such as a word of packed weights, or the scale of a group.
    ///
    /// # Panics
    /// If an index is outside the operand.
    #[inline(always)]
    #[track_caller]
    pub fn take<const ROWS: usize, const COLUMNS: usize>(
        &self,
        source: impl Fn([usize; 2]) -> [usize; 2] + Pure,
    ) -> Matrix<T, ROWS, COLUMNS> {
        let stage = self.stage();
        // These indices are not fresh, so that the addresses are computed once, ahead of the kernel's loops.
        let matrix = Matrix::from_closure(|place| {
            let [row, column] = source(Fragments::<ROWS, COLUMNS>::index(place));
            check!(row < R, "`take` reads row {} of an operand that has {}", row, R);
            check!(column < C, "`take` reads column {} of an operand that has {}", column, C);
            // SAFETY: only consumers run a closure, and the index is inside the matrix.
            unsafe { stage.item([row, column]) }
        });
        self.note_reads();
        matrix
    }

    #[inline(always)]
    pub(super) fn stage(&self) -> Stage<'_, T> {
        let geometry =
            const { if TRANSPOSED { Geometry::of::<T>(C, R) } else { Geometry::of::<T>(R, C) } };
        Stage { data: self.data, geometry, transposed: TRANSPOSED, items: PhantomData }
    }
}

/// Comes after a consumer's ordinary loads or stores in an operand. TMA or `wgmma` could overtake those.
#[inline(always)]
pub(super) fn fence_accesses() {
    if form() == Form::Hopper && !current::is_alone() && !is_producer() {
        tma::fence();
    }
}
