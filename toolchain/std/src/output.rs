//! Output that is safe to write.
//!
//! # Why it is sound
//!
//! Threads hold `&mut` to elements of one array, so no element may be handed out twice, and none
//! may outlive the launch.
//!
//! - Thread `t` of `n` gets the elements `t`, `t + n` and so on. `t` counts over all six launch
//!   axes in 64 bits, so no two threads have the same one.
//! - A thread gets its `Output` from the launch, once. It has no constructor and no `Clone`, and
//!   iteration consumes it.
//! - It holds a raw pointer, so it is neither `Send` nor `Sync`, and a safe kernel cannot take it
//!   inside another type.
//! - `#[kernel]` ties its lifetime to a local of the entry point.
//! - The host refuses an output that overlaps another argument.

use core::marker::PhantomData;

use crate::thread::GridStride;

/// An array in which each element belongs to exactly one thread. Iterating it gives this thread's
/// elements with their indices, and their old contents can be read.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn square(x: &[f32], out: Output<f32>) {
///     for (i, slot) in out {
///         *slot = x[i] * x[i];
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
pub struct Output<'launch, T> {
    data: *mut T,
    len: usize,
    /// A test on the CPU could pass it to another simulated thread, so there it carries its share.
    #[cfg(not(target_os = "cuda"))]
    share: GridStride,
    launch: PhantomData<&'launch mut [T]>,
}

impl<T> Output<'_, T> {
    /// The output of thread `rank` of `threads`, for a launcher on the CPU.
    ///
    /// # Safety
    /// `data` must point at `len` elements that nothing else uses during the lifetime, but for one
    /// such `Output` of each other rank.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, len: usize, rank: u64, threads: u64) -> Self {
        Self { data, len, share: GridStride::new(len, rank, threads), launch: PhantomData }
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
}

impl<'launch, T> IntoIterator for Output<'launch, T> {
    type Item = (usize, &'launch mut T);
    type IntoIter = Slots<'launch, T>;

    #[inline(always)]
    fn into_iter(self) -> Slots<'launch, T> {
        #[cfg(target_os = "cuda")]
        let indices = crate::thread::grid_stride(self.len);
        #[cfg(not(target_os = "cuda"))]
        let indices = self.share.clone();
        Slots { indices, output: self }
    }
}

/// One thread's elements of an [`Output`].
pub struct Slots<'launch, T> {
    output: Output<'launch, T>,
    indices: GridStride,
}

impl<'launch, T> Iterator for Slots<'launch, T> {
    type Item = (usize, &'launch mut T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: the index is in range, and the module's header says why it comes only once.
        self.indices.next().map(|index| (index, unsafe { &mut *self.output.data.add(index) }))
    }
}
