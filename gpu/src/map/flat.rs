//! Contiguous arrays of one type, aligned to 16 bytes.

use core::array::from_fn;

use ferrokern_std::{thread, vector};

use crate::THREADS;
use crate::element::{Element, load_pack};

/// An array, or one value for every element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Input {
    /// The array, or null.
    pub address: *const u8,
    /// The value if there is no array, as [`Element::to_word`] gives it.
    pub constant: u64,
}

/// What to compute.
#[repr(C)]
pub struct Job<const N: usize> {
    /// Where the results go. It may be one of the inputs, but not overlap one otherwise.
    pub output: *mut u8,
    /// The operands.
    pub inputs: [Input; N],
    /// The number of elements.
    pub len: u64,
}

impl<const N: usize> Job<N> {
    /// Memory is saturated once each thread has two 16-byte loads in flight.
    const PACKS_PER_THREAD: usize = 2usize.div_ceil(N);

    /// The bytes of output that one block writes.
    pub const BLOCK_BYTES: u64 = Self::PACKS_PER_THREAD as u64 * THREADS as u64 * 16;

    /// Does one thread's share.
    ///
    /// # Safety
    /// The arrays must be aligned to 16 bytes and hold `len` elements of `T`. The grid must have a
    /// block of [`THREADS`] for each [`BLOCK_BYTES`](Self::BLOCK_BYTES) of output.
    #[inline(always)]
    pub unsafe fn run<T: Element>(&self, operation: impl Fn([T; N]) -> T) {
        let start = u64::from(thread::block_idx_x()) * Self::BLOCK_BYTES;
        let end = self.len * size_of::<T>() as u64;
        let thread = thread::thread_idx_x() as usize;
        if start + Self::BLOCK_BYTES <= end {
            // SAFETY: the block's whole share is in range.
            unsafe { self.whole_packs(start as usize + thread * 16, operation) }
        } else {
            let mut index = start as usize / size_of::<T>() + thread;
            while index < self.len as usize {
                // SAFETY: `index` is in range, and no other thread has it.
                unsafe { self.one_element(index, &operation) };
                index += THREADS as usize;
            }
        }
    }

    #[inline(always)]
    unsafe fn whole_packs<T: Element>(&self, first: usize, operation: impl Fn([T; N]) -> T) {
        let offset = |pack: usize| first + pack * THREADS as usize * 16;
        let constants = self.inputs.map(|input| T::pack(|_| T::from_word(input.constant)));
        // All loads come before any store, which could otherwise be to the same array.
        let mut packs = [constants; 2];
        for pack in 0..Self::PACKS_PER_THREAD {
            for (i, input) in self.inputs.iter().enumerate() {
                if !input.address.is_null() {
                    // SAFETY: the caller's promise.
                    packs[pack][i] = unsafe { load_pack::<T>(input.address.add(offset(pack))) };
                }
            }
        }
        for pack in 0..Self::PACKS_PER_THREAD {
            let results = T::pack(|lane| operation(from_fn(|i| packs[pack][i].as_ref()[lane])));
            // SAFETY: the caller's promise.
            unsafe { vector::store(self.output.add(offset(pack)).cast(), [results]) };
        }
    }

    #[inline(always)]
    unsafe fn one_element<T: Element>(&self, index: usize, operation: impl Fn([T; N]) -> T) {
        // SAFETY: the caller's promise.
        unsafe {
            let values = self.inputs.map(|input| match input.address.is_null() {
                true => T::from_word(input.constant),
                false => input.address.cast::<T>().add(index).read(),
            });
            self.output.cast::<T>().add(index).write(operation(values));
        }
    }
}
