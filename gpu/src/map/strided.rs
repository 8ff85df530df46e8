//! The engine for arrays with any strides, and inputs of any type.
//!
//! A thread takes [`WIDTH`] elements of a row, so that it computes their offsets only once. They are
//! neighbours if they are small, or if it can store them as one vector. Otherwise they lie a quarter
//! of the row apart, so that each of a warp's stores is coalesced.
//! Inputs are converted as they are read, so there is a kernel per type rather than per pair.

use core::array::from_fn;
use core::hint::{assert_unchecked, unreachable_unchecked};

use ferrokern_std::vector;

use super::Family;
use crate::access::gather;
use crate::axes::{Axes, Divisor, Offsets};
use crate::element::{DType, Element, Word};

/// Elements per thread.
pub const WIDTH: usize = 4;

/// An array, or one value for every element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Input {
    /// The array's first element, or null.
    pub address: *const u8,
    /// The value if there is no array, in the kernel's type `T`, as [`Element::to_word`] gives it.
    pub constant: Word,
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
    /// `F::Output`. `operation` must be one of `F`'s. An input may be of 8-bit floats only if `F` reads those,
    /// and none may be complex.
    #[inline(always)]
    pub unsafe fn run<F: Family<T, N>, T: Element>(&self) {
        let thread = crate::global_thread();
        if thread >= self.threads {
            return;
        }
        // Stores that fill only part of each sector slow down a kernel that is limited by memory, and
        // a vector of over 16 bytes is two such stores. Small elements are limited by instructions.
        let size = size_of::<F::Output>();
        let spreads = size > 4 || (size == 4 && !self.output_vectors);
        let Share { offsets, count, step } = self.share_of(thread, spreads);
        let is_vector = !spreads && count == WIDTH as u32;
        let strides = &self.axes.inner().strides;

        let mut values = [[T::ZERO; WIDTH]; N];
        for i in 0..N {
            let stride = strides.inputs[i] * step;
            // SAFETY: the share's elements are in the row, and are neighbours if `is_vector`. The caller
            // guarantees the dtype.
            values[i] = unsafe {
                self.inputs[i].load(offsets.inputs[i], stride, count, is_vector, F::READS_FLOAT8)
            };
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

        // SAFETY: the share's elements are in the row, and no other thread writes them. The host sets
        // `output_vectors` only if neighbours are aligned as a vector.
        unsafe {
            let first = self.output.offset(offsets.output as isize).cast::<F::Output>();
            if self.output_vectors && is_vector {
                return vector::store(first, results);
            }
            for lane in 0..WIDTH {
                if lane < count as usize {
                    let distance = lane as i64 * strides.output * step;
                    first.byte_offset(distance as isize).write(results[lane]);
                }
            }
        }
    }

    /// The elements of `thread`. If the length of a row is no multiple of [`WIDTH`], the row's last
    /// thread takes those that are left over at its end.
    ///
    /// For small elements this costs more than moving them, so it uses 32 bits where they suffice.
    #[inline(always)]
    fn share_of(&self, thread: u64, spreads: bool) -> Share<N> {
        let len = self.axes.inner().len.get();
        let is_spread = |count: u32| spreads && count == WIDTH as u32;
        let (offsets, count) = if self.threads < (1 << 32) / WIDTH as u64 {
            let (row, part) = self.threads_per_row.split_small(thread);
            let (row, part) = (row as u32, part as u32);
            let count = (len as u32 - part * WIDTH as u32).min(WIDTH as u32);
            let column = if is_spread(count) { part } else { part * WIDTH as u32 };
            (self.axes.locate_in_small_row(row, column), count)
        } else {
            let (row, part) = self.threads_per_row.split(thread);
            let count = (len - part * WIDTH as u64).min(WIDTH as u64) as u32;
            let column = if is_spread(count) { part } else { part * WIDTH as u64 };
            (self.axes.locate_in_row(row, column), count)
        };
        let step = if is_spread(count) { len / WIDTH as u64 } else { 1 };
        Share { offsets, count, step: step as i64 }
    }
}

/// One thread's elements: `count` of them, which start at `offsets` and lie `step` columns apart.
struct Share<const N: usize> {
    offsets: Offsets<N>,
    count: u32,
    step: i64,
}

impl Input {
    /// Reads `count` elements as `T`, and repeats the last to fill the batch.
    ///
    /// # Safety
    /// Unless this is a constant, the array must have `count` elements, at least one, that start at
    /// `offset` and lie `stride` bytes apart. If `is_vector`, they must be [`WIDTH`] neighbours
    /// whose first column is a multiple of that. They may be 8-bit floats only if it `reads_float8`, and may not be complex.
    // On `sim` all families share one copy, which is much quicker to compile.
    #[cfg_attr(any(target_os = "cuda", not(feature = "builtins")), inline(always))]
    unsafe fn load<T: Element>(
        &self,
        offset: i64,
        stride: i64,
        count: u32,
        is_vector: bool,
        reads_float8: bool,
    ) -> [T; WIDTH] {
        if self.address.is_null() {
            return [T::from_word(self.constant); WIDTH];
        }
        // SAFETY: the caller guarantees the elements and their dtype. The host sets `vectors` only if they
        // are of type `T`, contiguous and aligned as a vector.
        unsafe {
            let first = self.address.offset(offset as isize);
            if self.vectors && is_vector {
                return vector::load(first.cast());
            }
            with_element!(self.dtype, Source => {
                gather::<Source, WIDTH>(first, stride, count).map(Source::cast)
            }, float8 => {
                assert_unchecked(reads_float8);
                gather::<Source, WIDTH>(first, stride, count).map(Source::cast)
            }, complex => unreachable_unchecked())
        }
    }
}
