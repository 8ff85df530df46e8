//! How an untyped array holds an [`Item`]. A number is one element. Any other item is its bytes,
//! along a last axis that the typed array hides.

use ferrokern_std::Item;
use ferrokern_std::entry::Form;

use crate::base::{DType, Layout, Result};

pub const fn dtype<T: Item>() -> DType {
    match T::FERROKERN_FORM {
        Form::Number(dtype) => dtype,
        _ => DType::U8,
    }
}

/// Whether the untyped array has the axis of bytes.
pub const fn is_bytes<T: Item>() -> bool {
    const { assert!(size_of::<T>() > 0, "an array's items cannot have size zero") };
    !matches!(T::FERROKERN_FORM, Form::Number(_))
}

/// The layout of the untyped array whose items have the layout `items`.
pub fn untyped_layout<T: Item>(items: Layout) -> Layout {
    if is_bytes::<T>() { items.into_bytes() } else { items }
}

/// The layout of the untyped array for row-major items of this `shape`.
pub fn contiguous<T: Item>(shape: &[usize]) -> Result<Layout> {
    Layout::contiguous(shape, size_of::<T>()).map(untyped_layout::<T>)
}

pub fn zeroed<T: Item>() -> T {
    // SAFETY: zeros are `false`, and any bytes are valid for every other item.
    unsafe { std::mem::zeroed() }
}
