//! Reads and writes elements through raw pointers.

use ferrokern_std::vector;

use crate::element::Element;

/// Reads 16 bytes in one access.
///
/// # Safety
/// They must be readable, and aligned to 16.
#[inline(always)]
pub unsafe fn load_pack<T: Element>(source: *const u8) -> T::Pack {
    // SAFETY: the caller guarantees that the 16 bytes are readable and aligned.
    let [pack] = unsafe { vector::load(source.cast()) };
    pack
}

/// Reads `count` elements that lie `stride` bytes apart, and repeats the last to fill `N`.
///
/// # Safety
/// They must be readable and aligned, and `count` at least one.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), inline(never))]
pub unsafe fn gather<T: Element, const N: usize>(
    first: *const u8,
    stride: i64,
    count: u32,
) -> [T; N] {
    // SAFETY: the index is below `count`, and the caller guarantees that many elements.
    core::array::from_fn(|i| unsafe { read(first, stride, (i as u32).min(count - 1)) })
}

/// Reads element `index` of those that lie `stride` bytes apart.
///
/// # Safety
/// It must be readable and aligned.
#[inline(always)]
pub unsafe fn read<T: Element>(first: *const u8, stride: i64, index: u32) -> T {
    // SAFETY: the caller guarantees that this element is readable and aligned.
    unsafe { first.offset((i64::from(index) * stride) as isize).cast::<T>().read() }
}

/// Writes the first `count` of `values`, in one access if that is all and `first` is `aligned`.
///
/// # Safety
/// That many elements must be writable. If `aligned`, `first` must be aligned for a vector of `N`.
#[inline(always)]
pub unsafe fn store_some<T: Element, const N: usize>(
    first: *mut T,
    values: [T; N],
    count: u32,
    aligned: bool,
) {
    // SAFETY: at most `count` elements are written, and the caller guarantees that they are writable
    // and that `aligned` is true only of an aligned vector.
    unsafe {
        if aligned && count >= N as u32 {
            return vector::store(first, values);
        }
        for lane in 0..N {
            if (lane as u32) < count {
                first.add(lane).write(values[lane]);
            }
        }
    }
}
