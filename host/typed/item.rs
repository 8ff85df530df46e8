//! How an untyped array holds an [`Item`]. A number is one element. Any other item is its bytes,
//! along a last axis that the typed array hides.

use ferrokern_std::entry::Form;
use ferrokern_std::{Item, Plain};

use super::access::Access;
use super::array::Array;
use crate::base::{DType, Error, Layout, Result, Tuple};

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

impl<T: Item + Plain, A: Access> Array<T, A> {
    /// The same memory as items of the type `U`, with no copy.
    ///
    /// If `U` is smaller than `T`, the result has one more axis at the end, which holds one `T`. If it
    /// is larger, the last axis must be contiguous and hold exactly one `U`, and is removed.
    ///
    /// ```
    /// #[repr(C)]
    /// #[derive(Clone, Copy, ferrokern::Plain)]
    /// struct Point {
    ///     x: f32,
    ///     y: f32,
    /// }
    ///
    /// # let stream = ferrokern::Device::preferred()?.default_stream();
    /// let points = ferrokern::Array::full(&stream, &[3], Point { x: 1.0, y: 2.0 })?;
    /// let numbers = points.view().bitcast::<f32>()?; // Its shape is [3, 2].
    /// assert_eq!(ferrokern::sum(&stream, &numbers, 0)?.to_vec(&stream)?, [3.0, 6.0]);
    /// # Ok::<(), ferrokern::Error>(())
    /// ```
    ///
    /// Not every byte is a `bool`:
    ///
    /// ```compile_fail,E0277
    /// # let stream = ferrokern::Device::preferred()?.default_stream();
    /// ferrokern::Array::full(&stream, &[3], 2u8)?.bitcast::<bool>()?;
    /// # Ok::<(), ferrokern::Error>(())
    /// ```
    pub fn bitcast<U: Item + Plain>(self) -> Result<Array<U, A>> {
        let (from, to) = (size_of::<T>(), size_of::<U>());
        let (mut shape, mut strides) = (self.shape().to_vec(), self.strides().to_vec());
        if from > to && from.is_multiple_of(to) {
            shape.push(from / to);
            strides.push(to as isize);
        } else if from != to {
            let is_one = shape.pop().is_some_and(|len| len * from == to);
            let is_contiguous = strides.pop() == Some(from as isize) || self.is_empty();
            if !(is_one && is_contiguous) {
                let (shape, strides) = (Tuple(self.shape()), Tuple(self.strides()));
                return Err(Error::Shape(match from > to {
                    true => format!("an item of {from} bytes cannot be split into items of {to}"),
                    false => format!(
                        "an item of {to} bytes must be the whole last axis, without gaps, but these \
                         items of {from} bytes have the shape {shape} and the strides {strides}"
                    ),
                }));
            }
        }
        let layout = untyped_layout::<U>(Layout::strided(&shape, &strides, to)?);
        // SAFETY: the items were only split or joined, so the layout reaches the same bytes.
        Ok(Array::wrap(unsafe { self.untyped.retyped(dtype::<U>(), layout) }))
    }
}
