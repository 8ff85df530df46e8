//! The engine for contiguous arrays that are aligned to 16 bytes, with inputs of one type.

use core::array::from_fn;

use ferrokern_std::{thread, vector};

use super::Family;
use crate::THREADS;
use crate::access::load_pack;
use crate::element::{Bool, Element, Word};

/// An array, or one value for every element.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Input {
    /// The array, or null.
    pub address: *const u8,
    /// The value if there is no array, as [`Element::to_word`] gives it.
    pub constant: Word,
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
    /// The function's number in the kernel's family.
    pub operation: u32,
}

impl<const N: usize> Job<N> {
    /// Memory is saturated once each thread has two 16-byte loads in flight.
    const PACKS_PER_THREAD: usize = 2usize.div_ceil(N);

    /// The bytes that one block reads from each input.
    pub const BLOCK_BYTES: u64 = Self::PACKS_PER_THREAD as u64 * THREADS as u64 * 16;

    /// Does one thread's share.
    ///
    /// # Safety
    /// The arrays must be aligned to 16 bytes and hold `len` elements: of `T` in the inputs, except
    /// for a [mask](Family::READS_MASK), and of `F::Output` in the output. `operation` must be one of `F`'s. The grid must have a block of
    /// [`THREADS`] for each [`BLOCK_BYTES`](Self::BLOCK_BYTES) of an input.
    #[inline(always)]
    pub unsafe fn run<F: Family<T, N>, T: Element>(&self) {
        let start = u64::from(thread::block_idx_x()) * Self::BLOCK_BYTES;
        let end = self.len * size_of::<T>() as u64;
        let thread = thread::thread_idx_x();
        if start + Self::BLOCK_BYTES <= end {
            // SAFETY: the block's whole share is in range, and each thread starts at its own pack.
            unsafe { self.whole_packs::<F, T>(start as usize + thread as usize * 16) }
        } else {
            let remaining = (end - start) as u32 / size_of::<T>() as u32;
            let count = (remaining + (THREADS - 1 - thread)) / THREADS;
            let first = start as usize / size_of::<T>() + thread as usize;
            // SAFETY: `count` is how many of this thread's elements lie before the end.
            unsafe { self.single_elements::<F, T>(first, count) }
        }
    }

    /// Computes this thread's packs of 16 bytes, the first of which is at the byte offset `first`.
    ///
    /// # Safety
    /// The job must be valid as for [`run`](Self::run), and the packs in range and this thread's own.
    #[inline(always)]
    unsafe fn whole_packs<F: Family<T, N>, T: Element>(&self, first: usize) {
        let offset = |pack: usize| first + pack * THREADS as usize * 16;
        let constants = self.inputs.map(|input| T::pack(|_| T::from_word(input.constant)));
        // All loads come before any store, which could otherwise be to the same array.
        let mut packs = [constants; 2];
        for pack in 0..Self::PACKS_PER_THREAD {
            for (i, input) in self.inputs.iter().enumerate() {
                if !input.address.is_null() {
                    // SAFETY: the caller guarantees that the pack is in range, and the array aligned.
                    packs[pack][i] = unsafe {
                        match F::READS_MASK && i == 0 {
                            true => {
                                load_mask::<T>(input.address.add(offset(pack) / size_of::<T>()))
                            }
                            false => load_pack::<T>(input.address.add(offset(pack))),
                        }
                    };
                }
            }
        }
        for pack in 0..Self::PACKS_PER_THREAD {
            let mut results = T::pack_of(F::Output::ZERO);
            let offset = offset(pack) / size_of::<T>() * size_of::<F::Output>();
            // SAFETY: the caller guarantees that `operation` is the family's, and that the pack is in
            // range. Its offset is a multiple of its size, so it is aligned as a vector.
            unsafe {
                F::apply(
                    self.operation,
                    T::LANES as u32,
                    |lane| from_fn(|i| packs[pack][i].as_ref()[lane as usize]),
                    |lane, result| results.as_mut()[lane as usize] = result,
                );
                vector::store(self.output.add(offset).cast(), [results]);
            }
        }
    }

    /// Computes `count` elements that lie [`THREADS`] apart, from the index `first` on.
    ///
    /// # Safety
    /// The job must be valid as for [`run`](Self::run), and the elements in range and this thread's own.
    #[inline(always)]
    unsafe fn single_elements<F: Family<T, N>, T: Element>(&self, first: usize, count: u32) {
        let index = |step: u32| first + (step * THREADS) as usize;
        // SAFETY: a family uses only steps below `count`, which the caller guarantees are in range.
        unsafe {
            let load = |step| {
                from_fn(|i| match self.inputs[i] {
                    Input { address, constant } if address.is_null() => T::from_word(constant),
                    Input { address, .. } if F::READS_MASK && i == 0 => {
                        address.cast::<Bool>().add(index(step)).read().cast()
                    }
                    Input { address, .. } => address.cast::<T>().add(index(step)).read(),
                })
            };
            let store =
                |step, result| self.output.cast::<F::Output>().add(index(step)).write(result);
            F::apply(self.operation, count, load, store);
        }
    }
}

/// Reads a [`Bool`] for each element of a pack, as one or zero.
///
/// # Safety
/// They must be readable, and aligned to their total size.
#[inline(always)]
unsafe fn load_mask<T: Element>(source: *const u8) -> T::Pack {
    // SAFETY: the caller guarantees that the bytes are readable and aligned.
    let [mut mask]: [T::PackOf<Bool>; 1] = unsafe { vector::load(source.cast()) };
    T::pack(|lane| mask.as_mut()[lane].cast())
}
