//! One row, and how its columns are distributed among the threads that share it.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::Add;

use ferrokern_abi::rows::{held_vectors, lanes};

use super::Inputs;
use super::pass::Pass;
use super::team::Team;
use super::vectors::Vectors;
use super::visitors::{ExpSum, Fill, Fold, Visitor, larger};
use crate::walk::Walk;
use crate::{GpuFloat, Plain, vector};

/// One thread's handle to a row that it shares with others. Iterating over it yields this thread's
/// elements with their columns. Their old contents can be read.
///
/// Each reduction returns its result to every thread, and all threads of the row must make the
/// same call.
pub struct Row<'launch, T> {
    pub(super) data: *mut T,
    pub(super) index: usize,
    /// The number of rows.
    pub(super) count: usize,
    pub(super) vectors: Vectors,
    /// Set once the kernel has gone through this thread's columns in order. It may then step through them
    /// again beside `fill`, which must keep that order. The compiler folds this flag away.
    pub(super) has_shown_order: Cell<bool>,
    pub(super) launch: PhantomData<&'launch mut [T]>,
}

impl<'launch, T> Row<'launch, T> {
    /// The number of elements in a vector: the consecutive columns that go to one thread.
    const LANES: usize = lanes(size_of::<T>());

    /// Which row this is.
    #[inline(always)]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of elements, over all threads.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.vectors.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.vectors.len == 0
    }

    /// This thread's columns.
    #[inline(always)]
    pub fn columns(&self) -> Columns {
        self.has_shown_order.set(true);
        let Vectors { team: Team { rank, size, .. }, len, shift, .. } = self.vectors;
        // The walk counts a head as its first vector, and that is the last thread's.
        let turn = rank + u32::from(shift != 0);
        let turn = if turn == size { 0 } else { turn };
        let walk = Walk::new(len + shift, (turn as usize, size as usize), Self::LANES);
        Columns { walk: if turn == 0 { walk.starting_at(shift) } else { walk }, shift }
    }

    /// Iterates over this thread's elements without consuming the row, so that another pass can
    /// follow.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> RowSlots<'_, T> {
        RowSlots { data: self.data, columns: self.columns(), row: PhantomData }
    }

    /// Combines one value from each thread, in a fixed order.
    #[inline(always)]
    #[track_caller]
    pub fn reduce<V: Plain>(&self, value: V, combine: impl Fn(V, V) -> V) -> V {
        self.vectors.team.reduce(value, combine)
    }

    /// The sum of one value from each thread.
    #[inline(always)]
    #[track_caller]
    pub fn sum<V: Plain + Add<Output = V>>(&self, value: V) -> V {
        self.reduce(value, Add::add)
    }

    /// The largest of one value from each thread, or NaN if any is.
    #[inline(always)]
    #[track_caller]
    pub fn max<V: Plain + PartialOrd>(&self, value: V) -> V {
        self.reduce(value, |a, b| if a >= b || a.partial_cmp(&a).is_none() { a } else { b })
    }

    /// The sum of `term` over all columns of `inputs`.
    ///
    /// # Panics
    /// If an input's length is not the row's. The other methods with inputs panic then too.
    #[inline(always)]
    #[track_caller]
    pub fn sum_of<I: Inputs, V>(&self, inputs: I, term: impl Fn(I::Item) -> V) -> V
    where
        V: Plain + Default + Add<Output = V>,
    {
        let mut sum = V::default();
        self.visit(inputs, &mut Fold::<_, true>(|item| sum = sum + term(item)));
        self.sum(sum)
    }

    /// The largest `term` over all columns of `inputs`, or NaN if any is.
    #[inline(always)]
    #[track_caller]
    pub fn max_of<I: Inputs, F: GpuFloat>(&self, inputs: I, term: impl Fn(I::Item) -> F) -> F {
        let mut top = F::from(f32::NEG_INFINITY);
        self.visit(inputs, &mut Fold::<_, true>(|item| top = larger(top, term(item))));
        self.reduce(top, larger)
    }

    /// The largest `term`, and the sum of `fast_exp(term - largest)`, as a softmax needs them. This is
    /// an online softmax, which reads the inputs only once.
    #[inline(always)]
    #[track_caller]
    pub fn exp_sum_of<I: Inputs, F: GpuFloat>(
        &self,
        inputs: I,
        term: impl Fn(I::Item) -> F,
    ) -> (F, F) {
        let mut own = ExpSum { top: F::from(f32::NEG_INFINITY), sum: F::from(0.0), term };
        self.visit(inputs, &mut own);
        own.raise(self.reduce(own.top, larger));
        (own.top, self.sum(own.sum))
    }

    /// Folds this thread's columns of `inputs`, in order. [`reduce`](Self::reduce) can then combine
    /// the threads' results.
    #[inline(always)]
    #[track_caller]
    pub fn fold<I: Inputs, V: Copy>(
        &self,
        inputs: I,
        mut state: V,
        mut step: impl FnMut(V, I::Item) -> V,
    ) -> V {
        self.has_shown_order.set(true);
        let mut visitor = Fold::<_, false>(|item| state = step(state, item));
        self.visit(inputs, &mut visitor);
        state
    }

    /// Writes `value(inputs[column])` to each column, a vector at a time.
    ///
    /// After [`columns`](Self::columns), [`fold`](Self::fold) or [`iter_mut`](Self::iter_mut) on this row,
    /// `value` is called in their order. Otherwise it may be called in any.
    #[inline(always)]
    #[track_caller]
    pub fn fill<I: Inputs>(self, inputs: I, value: impl FnMut(I::Item) -> T)
    where
        T: Plain,
    {
        let start = self.data.wrapping_sub(self.vectors.shift).cast_const();
        let has_vectors = self.vectors.team.is_usual
            | match Self::LANES {
                8 => vector::is_aligned::<T, 8>(start),
                _ => vector::is_aligned::<T, 4>(start),
            };
        let (row, vectors) = (self.data, self.vectors);
        let needs_order = self.has_shown_order.get();
        self.visit(inputs, &mut Fill { row, vectors, has_vectors, needs_order, value });
    }

    #[inline(always)]
    #[track_caller]
    fn visit<I: Inputs>(&self, inputs: I, visitor: &mut impl Visitor<I::Item>) {
        let len = self.vectors.len;
        check!(inputs.has_len(len), "an input does not have the row's {} elements", len);
        let pass = Pass { inputs, visitor, vectors: self.vectors };
        // SAFETY: the inputs have the row's length, as checked above, and each arm has its lanes.
        unsafe {
            if const { Self::LANES == 8 } {
                pass.run::<8, { held_vectors(2) }>();
            } else if const { size_of::<T>() <= 4 } {
                pass.run::<4, { held_vectors(4) }>();
            } else {
                pass.run::<4, { held_vectors(8) }>();
            }
        }
    }
}

/// One thread's columns of a [`Row`].
#[derive(Clone, Debug)]
pub struct Columns {
    /// Its positions are `shift` more than the columns.
    walk: Walk,
    shift: usize,
}

impl Iterator for Columns {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.walk.next().map(|position| position - self.shift)
    }
}

/// One thread's elements of a [`Row`], with their columns.
pub struct RowSlots<'row, T> {
    data: *mut T,
    columns: Columns,
    row: PhantomData<&'row mut [T]>,
}

impl<'row, T> Iterator for RowSlots<'row, T> {
    type Item = (usize, &'row mut T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: the columns belong to this thread and are inside the row. They only increase, so
        // no element is handed out twice.
        self.columns.next().map(|column| (column, unsafe { &mut *self.data.add(column) }))
    }
}

impl<'launch, T> IntoIterator for Row<'launch, T> {
    type Item = (usize, &'launch mut T);
    type IntoIter = RowSlots<'launch, T>;

    #[inline(always)]
    fn into_iter(self) -> RowSlots<'launch, T> {
        RowSlots { data: self.data, columns: self.columns(), row: PhantomData }
    }
}
