//! Lengths and indices along the axes of an array.

use ferrokern_abi::MAX_AXIS_LEN;

/// Tells the compiler that a length or an index fits 32 bits, which is true if the array has
/// several axes. A GPU needs two to four instructions for each 64-bit operation.
#[inline(always)]
pub const fn narrow<const N: usize>(value: usize) -> usize {
    if N > 1 { value as u32 as usize } else { value }
}

/// The number of elements, or `None` if the shape is too large for a kernel's array.
#[inline(always)]
pub fn checked_len<const N: usize>(shape: [usize; N]) -> Option<usize> {
    let longest = if N > 1 { MAX_AXIS_LEN } else { isize::MAX as usize };
    let fits = shape.iter().all(|&len| len <= longest);
    shape.iter().try_fold(1usize, |all, &len| all.checked_mul(len)).filter(|_| fits)
}
