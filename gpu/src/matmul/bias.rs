//! The bias of a linear layer, which is added to the sums before they are rounded.

use crate::element::Element;

/// One value for each column of the results, which has the operands' type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bias {
    /// The contiguous values, or null if there is no bias.
    pub address: *const u8,
    /// The index of the last of them.
    pub last: u32,
}

impl Bias {
    /// Whether there is anything to add.
    #[inline(always)]
    pub fn is_given(&self) -> bool {
        !self.address.is_null()
    }

    /// The value for `column`. Columns past the end get the last one: their sums are never stored,
    /// and loads without a branch can all be in flight at once.
    ///
    /// # Safety
    /// The bias must be given, and hold `last + 1` readable elements of `T`.
    #[inline(always)]
    pub unsafe fn at<T: Element, Sum: Element>(&self, column: u32) -> Sum {
        // SAFETY: the index is at most `last`, which the caller guarantees to be readable.
        unsafe { self.address.cast::<T>().add(column.min(self.last) as usize).read().cast() }
    }
}
