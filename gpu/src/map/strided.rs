//! The engine for arrays with any strides, and inputs of any type.
//!
//! A thread takes [`WIDTH`] neighbours in a row, so that it computes their offsets only once.
//! Inputs are converted as they are read, so there is a kernel per type rather than per pair.

use core::array::from_fn;

use ferrokern_std::vector;

use super::Family;
use crate::axes::{Axes, Divisor};
use crate::element::{DType, Element, gather};

/// Elements per thread.
pub const WIDTH: usize = 4;

/// An array, or one value for every element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Input {
    /// The array's first element, or null.
    pub address: *const u8,
    /// The value if there is no array, in the kernel's type `T`, as [`Element::to_word`] gives it.
    pub constant: u64,
    /// The type of the array's elements.
    pub dtype: DType,
    /// Whether it has the kernel's type `T`, and rows of aligned vectors of [`WIDTH`].
    pub vectors: bool,
}

/// What to compute.
#[repr(C)]
pub struct Job<const N: usize> {
    /// The output's first element. It may be one of the inputs, but not overlap one otherwise.
    pub output: *mut u8,
    /// Whether its rows are aligned vectors of [`WIDTH`].
    pub output_vectors: bool,
    /// The function's number in the kernel's family.
    pub operation: u32,
    /// The operands.
    pub inputs: [Input; N],
    /// The length of a row over [`WIDTH`], rounded up.
    pub threads_per_row: Divisor,
    /// That, times the number of rows.
    pub threads: u64,
    /// The shape, and each array's strides.
    pub axes: Axes<N>,
}

impl<const N: usize> Job<N> {
    /// Does one thread's share.
    ///
    /// # Safety
    /// The job must describe valid arrays with aligned elements, and an output of type
    /// `F::Output`. `operation` must be one of `F`'s.
    #[inline(always)]
    pub unsafe fn run<F: Family<T, N>, T: Element>(&self) {
        let thread = crate::global_thread();
        if thread >= self.threads {
            return;
        }
        let (row, part) = self.threads_per_row.split(thread);
        let (column, inner) = (part * WIDTH as u64, self.axes.inner());
        let count = (inner.len.get() - column).min(WIDTH as u64) as u32;
        let offsets = self.axes.locate_in_row(row, column);

        let mut values = [[T::ZERO; WIDTH]; N];
        for i in 0..N {
            // SAFETY: the row has `count` elements from these offsets on.
            values[i] =
                unsafe { self.inputs[i].load(offsets.inputs[i], inner.strides.inputs[i], count) };
        }
        let mut results = [F::Output::ZERO; WIDTH];
        // SAFETY: the caller guarantees that `operation` is the family's.
        unsafe {
            F::apply(
                self.operation,
                WIDTH as u32,
                |lane| from_fn(|i| values[i][lane as usize]),
                |lane, result| results[lane as usize] = result,
            );
        }

        // SAFETY: the output's row has `count` elements from this offset on, which no other thread
        // writes. The host sets `output_vectors` only if they are aligned as a vector.
        unsafe {
            let first = self.output.offset(offsets.output as isize).cast::<F::Output>();
            if self.output_vectors && count == WIDTH as u32 {
                return vector::store(first, results);
            }
            for lane in 0..WIDTH {
                if lane < count as usize {
                    first
                        .byte_offset(lane as isize * inner.strides.output as isize)
                        .write(results[lane]);
                }
            }
        }
    }
}

impl Input {
    /// Reads `count` elements as `T`, and repeats the last to fill the batch.
    ///
    /// # Safety
    /// Unless this is a constant, the array must have `count` elements, at least one, that start at
    /// `offset` and lie `stride` bytes apart.
    // On `sim` all families share one copy, which is much quicker to compile.
    #[cfg_attr(any(target_os = "cuda", not(feature = "builtins")), inline(always))]
    unsafe fn load<T: Element>(&self, offset: i64, stride: i64, count: u32) -> [T; WIDTH] {
        if self.address.is_null() {
            return [T::from_word(self.constant); WIDTH];
        }
        // SAFETY: the caller guarantees that the elements exist. The host sets `vectors` only if they
        // are of type `T`, contiguous and aligned as a vector.
        unsafe {
            let first = self.address.offset(offset as isize);
            if self.vectors && count == WIDTH as u32 {
                return vector::load(first.cast());
            }
            // Reading by size and converting afterwards needs four sets of loads, not thirteen.
            let words: [u64; WIDTH] = match self.dtype.size() {
                1 => gather::<u8, WIDTH>(first, stride, count).map(u64::from),
                2 => gather::<u16, WIDTH>(first, stride, count).map(u64::from),
                4 => gather::<u32, WIDTH>(first, stride, count).map(u64::from),
                _ => gather::<u64, WIDTH>(first, stride, count),
            };
            if self.dtype == T::DTYPE {
                return words.map(T::from_word);
            }
            with_element!(self.dtype, Source => words.map(|word| Source::from_word(word).cast()))
        }
    }
}
