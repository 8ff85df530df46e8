//! One row, and how its columns are distributed among a block's threads.

use core::array::from_fn;
use core::marker::PhantomData;
use core::ops::Add;

use super::Inputs;
use crate::position::ThreadPosition;
use crate::{GpuFloat, Plain, block, vector};

/// How many vectors a thread loads from each input before it uses them, to hide the memory latency.
const IN_FLIGHT: usize = 4;

/// One thread's handle to a row that its block owns. Iterating over it yields this thread's
/// elements with their columns. Their old contents can be read.
///
/// Each reduction returns its result to every thread, and all threads of the block must make the
/// same call.
pub struct Row<'launch, T> {
    pub(super) data: *mut T,
    pub(super) index: usize,
    /// The number of rows.
    pub(super) count: usize,
    pub(super) len: usize,
    pub(super) thread: ThreadPosition,
    pub(super) launch: PhantomData<&'launch mut [T]>,
}

impl<'launch, T> Row<'launch, T> {
    /// The number of elements in a vector: the consecutive columns that go to one thread.
    const LANES: usize = if size_of::<T>() <= 2 { 8 } else { 4 };

    /// Which row this is.
    #[inline(always)]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of elements, over all threads.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// This thread's columns.
    #[inline(always)]
    pub fn columns(&self) -> Columns {
        let (thread, threads) = self.thread_and_count();
        Columns {
            next: thread * Self::LANES,
            lanes: Self::LANES,
            skip: (threads - 1) * Self::LANES,
            end: self.len,
        }
    }

    /// Iterates over this thread's elements without consuming the row, so that another pass can
    /// follow.
    #[inline(always)]
    pub fn iter_mut(&mut self) -> RowSlots<'_, T> {
        RowSlots { data: self.data, columns: self.columns(), row: PhantomData }
    }

    /// Combines one value from each thread, in a fixed order.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn reduce<V: Plain>(&self, value: V, combine: impl Fn(V, V) -> V) -> V {
        block::reduce_threads(value, combine)
    }

    /// The sum of one value from each thread.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn sum<V: Plain + Add<Output = V>>(&self, value: V) -> V {
        self.reduce(value, Add::add)
    }

    /// The largest of one value from each thread, or NaN if any is.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn max<V: Plain + PartialOrd>(&self, value: V) -> V {
        self.reduce(value, |a, b| if a >= b || a.partial_cmp(&a).is_none() { a } else { b })
    }

    /// The sum of `term` over all columns of `inputs`.
    ///
    /// # Panics
    /// If an input's length is not the row's. `max_of`, `fold` and `fill` panic then too.
    #[inline(always)]
    #[track_caller]
    pub fn sum_of<I: Inputs, V>(&self, inputs: I, term: impl Fn(I::Item) -> V) -> V
    where
        V: Plain + Default + Add<Output = V>,
    {
        self.sum(self.fold(inputs, V::default(), |sum, item| sum + term(item)))
    }

    /// The largest `term` over all columns of `inputs`, or NaN if any is.
    #[inline(always)]
    #[track_caller]
    pub fn max_of<I: Inputs, F: GpuFloat>(&self, inputs: I, term: impl Fn(I::Item) -> F) -> F {
        self.max(self.fold(inputs, F::from(f32::NEG_INFINITY), |top, item| top.maximum(term(item))))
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
        let mut visitor = Fold(|item| state = step(state, item));
        self.visit(inputs, &mut visitor);
        state
    }

    /// Writes `value(inputs[column])` to each column. This is faster than iterating, since it moves
    /// 16 bytes at a time.
    #[inline(always)]
    #[track_caller]
    pub fn fill<I: Inputs>(self, inputs: I, value: impl FnMut(I::Item) -> T)
    where
        T: Plain,
    {
        self.visit(inputs, &mut Fill { row: self.data, value });
    }

    #[inline(always)]
    fn thread_and_count(&self) -> (usize, usize) {
        let (thread, threads) = self.thread.in_block();
        (thread as usize, threads as usize)
    }

    #[inline(always)]
    #[track_caller]
    fn visit<I: Inputs>(&self, inputs: I, visitor: &mut impl Visitor<I::Item>) {
        let len = self.len;
        check!(inputs.has_len(len), "an input does not have the row's {} elements", len);
        // SAFETY: the inputs have the row's length, as checked above, and `L` is the row's vector
        // length.
        unsafe {
            match Self::LANES {
                8 => self.visit_vectors::<I, 8>(inputs, visitor),
                _ => self.visit_vectors::<I, 4>(inputs, visitor),
            }
        }
    }

    /// Passes this thread's columns of `inputs` to `visitor`, a vector at a time while whole
    /// vectors remain.
    ///
    /// # Safety
    /// `inputs` must have the row's length, and `L` must be [`Self::LANES`].
    #[inline(always)]
    unsafe fn visit_vectors<I: Inputs, const L: usize>(
        &self,
        inputs: I,
        visitor: &mut impl Visitor<I::Item>,
    ) {
        let (thread, threads) = self.thread_and_count();
        let (mut column, step) = (thread * L, threads * L);
        let has_vectors = inputs.has_vectors::<L>();
        // SAFETY: the loops visit only this thread's columns, each once, and stop at the row's
        // length, which is also that of the inputs. A vectorised load starts at a multiple of `L`,
        // and is used only if `has_vectors` is true.
        unsafe {
            while has_vectors && column + (IN_FLIGHT - 1) * step + L <= self.len {
                let round: [_; IN_FLIGHT] = from_fn(|i| inputs.load::<L>(column + i * step, true));
                for items in round {
                    visitor.visit(column, items);
                    column += step;
                }
            }
            while column + L <= self.len {
                visitor.visit(column, inputs.load::<L>(column, has_vectors));
                column += step;
            }
            while column < self.len {
                visitor.visit(column, inputs.load::<1>(column, false));
                column += 1;
            }
        }
    }
}

/// Receives a thread's columns, as whole vectors or one by one.
trait Visitor<Item> {
    /// # Safety
    /// The `L` columns from `column` on must belong to this thread, and be inside the row.
    unsafe fn visit<const L: usize>(&mut self, column: usize, items: [Item; L]);
}

struct Fold<F>(F);

impl<Item: Copy, F: FnMut(Item)> Visitor<Item> for Fold<F> {
    #[inline(always)]
    unsafe fn visit<const L: usize>(&mut self, _: usize, items: [Item; L]) {
        for &item in &items {
            self.0(item);
        }
    }
}

struct Fill<T, F> {
    row: *mut T,
    value: F,
}

impl<Item: Copy, T: Plain, F: FnMut(Item) -> T> Visitor<Item> for Fill<T, F> {
    #[inline(always)]
    unsafe fn visit<const L: usize>(&mut self, column: usize, items: [Item; L]) {
        // SAFETY: the caller guarantees that these `L` columns are inside the row and belong to
        // this thread, so nothing else refers to them.
        let target = unsafe { &mut *self.row.add(column).cast::<[T; L]>() };
        vector::write(target, from_fn(|i| (self.value)(items[i])));
    }
}

/// One thread's columns of a [`Row`].
#[derive(Clone, Debug)]
pub struct Columns {
    next: usize,
    lanes: usize,
    /// The number of other threads' columns between two of this thread's vectors.
    skip: usize,
    end: usize,
}

impl Iterator for Columns {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let column = self.next;
        (column < self.end).then(|| {
            self.next += 1 + if (column + 1) & (self.lanes - 1) == 0 { self.skip } else { 0 };
            column
        })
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
