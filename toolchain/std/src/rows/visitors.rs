//! What a pass over a row does with a thread's columns.

use core::array::from_fn;
use core::mem::transmute_copy;

use super::vectors::Vectors;
use crate::{GpuFloat, Plain, platform, vector};

/// Receives a thread's columns, as whole vectors or as the aligned pieces of a head or a tail.
pub(super) trait Visitor<Item> {
    /// Whether only the team's total is used, so that it may get other threads' columns in place of its own.
    const IS_TOTAL: bool = false;

    /// Whether it is the last pass, after which nothing need stay in registers.
    const IS_LAST: bool = false;

    /// Whether it must get its own columns from left to right.
    #[inline(always)]
    fn needs_order(&self) -> bool {
        true
    }

    /// Whether it handles a vector as fast as it can be loaded.
    #[inline(always)]
    fn takes_vectors(&self) -> bool {
        true
    }

    /// # Safety
    /// The `L` columns from `column` on must be inside the row, and unless `IS_TOTAL`, belong to this thread.
    unsafe fn visit<const L: usize>(&mut self, column: usize, items: [Item; L]);
}

pub(super) struct Fold<F, const IS_TOTAL: bool>(pub F);

impl<Item: Copy, F: FnMut(Item), const IS_TOTAL: bool> Visitor<Item> for Fold<F, IS_TOTAL> {
    const IS_TOTAL: bool = IS_TOTAL;

    #[inline(always)]
    unsafe fn visit<const L: usize>(&mut self, _: usize, items: [Item; L]) {
        for &item in &items {
            self.0(item);
        }
    }
}

pub(super) struct Fill<T, F> {
    pub row: *mut T,
    pub vectors: Vectors,
    /// Whether the row's vectors are aligned for a vectorised store.
    pub has_vectors: bool,
    pub needs_order: bool,
    pub value: F,
}

impl<Item: Copy, T: Plain, F: FnMut(Item) -> T> Visitor<Item> for Fill<T, F> {
    const IS_LAST: bool = true;

    #[inline(always)]
    fn needs_order(&self) -> bool {
        self.needs_order
    }

    #[inline(always)]
    fn takes_vectors(&self) -> bool {
        self.has_vectors
    }

    #[inline(always)]
    unsafe fn visit<const L: usize>(&mut self, column: usize, items: [Item; L]) {
        let values: [T; L] = from_fn(|i| (self.value)(items[i]));
        let target = self.row.wrapping_byte_offset(self.vectors.offset::<T>(column));
        // SAFETY: the caller guarantees that these `L` columns are inside the row and belong to this
        // thread, so nothing else refers to them. Several columns are a vector, or an aligned piece of one.
        unsafe { vector::store_or_scatter(target, values, self.has_vectors) };
    }
}

/// Like [`GpuFloat::maximum`], but it may give either of two zeros, and any NaN. That takes one instruction
/// in place of three.
#[inline(always)]
pub(super) fn larger<F: GpuFloat>(a: F, b: F) -> F {
    if size_of::<F>() != size_of::<f32>() {
        return a.maximum(b);
    }
    // SAFETY: the sizes are equal, and any bits are a valid `f32`.
    let [a, b] = [a, b].map(|value| unsafe { transmute_copy(&value) });
    F::from(platform::maximum_f32(a, b))
}

/// The state of an online softmax: the largest term so far, and the sum of `exp(term - top)`.
pub(super) struct ExpSum<F, Term> {
    pub top: F,
    pub sum: F,
    pub term: Term,
}

impl<F: GpuFloat, Term> ExpSum<F, Term> {
    /// Makes `top` the largest term, and returns what to subtract from each.
    #[inline(always)]
    pub fn raise(&mut self, top: F) -> F {
        // While every term is minus infinity, subtracting that would give NaN.
        let base = if top == F::from(f32::NEG_INFINITY) { F::from(0.0) } else { top };
        (self.sum, self.top) = (self.sum * (self.top - base).fast_exp(), top);
        base
    }
}

impl<Item: Copy, F: GpuFloat, Term: Fn(Item) -> F> Visitor<Item> for ExpSum<F, Term> {
    const IS_TOTAL: bool = true;

    #[inline(always)]
    unsafe fn visit<const L: usize>(&mut self, _: usize, items: [Item; L]) {
        let terms: [F; L] = from_fn(|i| (self.term)(items[i]));
        let base = self.raise((0..L).fold(self.top, |top, i| larger(top, terms[i])));
        self.sum = (0..L).fold(self.sum, |sum, i| sum + (terms[i] - base).fast_exp());
    }
}
