//! Shows an array's memory as items of another type.

use ferrokern_std::{Item, Plain};

use super::access::Access;
use super::array::Array;
use super::item::{dtype, untyped_layout};
use crate::base::{Error, Layout, Result, Tuple};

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
