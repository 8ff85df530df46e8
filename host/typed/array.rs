//! `Array<T>`: making one, asking about it, and copying it on a device.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use super::between_replays;
use super::operand::Operand;
use super::operand::sealed::{self, Operand as _, Private};
use crate::base::{Device, Result};
use crate::ops;
use crate::ops::Operand::Array as Untyped;
use crate::runtime::{DynArray, Stream};
use crate::typed::access::{Access, Exclusive, Owned, Shared, Writable};
use crate::typed::element::Element;

/// An n-dimensional array of `T` on one device. Dropping it never waits for the device.
///
/// Like a `Vec`, it owns its elements, and a view borrows them. Every function takes all three.
///
/// ```
/// use ferrokern::{Array, Device};
///
/// let stream = Device::preferred()?.default_stream();
/// let mut x = Array::<i32>::zeros(&stream, &[2, 3])?;
/// x.view_mut().slice(1, 1..)?.assign(&stream, 7)?;
/// assert_eq!(x.t().to_vec(&stream)?, [0, 0, 7, 7, 7, 7]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
///
/// Nothing can write an array that is borrowed:
///
/// ```compile_fail,E0502
/// # let stream = ferrokern::Device::preferred()?.default_stream();
/// # let mut x = ferrokern::Array::<i32>::zeros(&stream, &[2, 3])?;
/// let view = x.t();
/// x.assign(&stream, 7)?;
/// view.to_vec(&stream)?;
/// # Ok::<(), ferrokern::Error>(())
/// ```
///
/// Nor is it written through a shared view:
///
/// ```compile_fail,E0599
/// # let stream = ferrokern::Device::preferred()?.default_stream();
/// # let x = ferrokern::Array::<i32>::zeros(&stream, &[2, 3])?;
/// x.view().assign(&stream, 7)?;
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub struct Array<T, A = Owned> {
    pub(super) untyped: DynArray,
    types: PhantomData<(T, A)>,
}

/// Elements that are borrowed for reading; see [`Array::view`].
pub type ArrayView<'a, T> = Array<T, Shared<'a>>;

/// Elements that are borrowed for writing; see [`Array::view_mut`].
pub type ArrayViewMut<'a, T> = Array<T, Exclusive<'a>>;

impl<T: Element> Array<T> {
    /// A new array of zeros, on the stream's device.
    pub fn zeros(stream: &Stream, shape: &[usize]) -> Result<Self> {
        Self::full(stream, shape, T::default())
    }

    /// A new array with `value` in every element.
    pub fn full(stream: &Stream, shape: &[usize], value: T) -> Result<Self> {
        let value = value.to_untyped(Private)?;
        Self::filled_by(stream, shape, |new| ops::assign(stream, new, Untyped(&value)))
    }

    /// `fill` must queue work that writes every element.
    pub(super) fn filled_by(
        stream: &Stream,
        shape: &[usize],
        fill: impl FnOnce(&DynArray) -> Result<()>,
    ) -> Result<Self> {
        let new = DynArray::empty(stream, shape, T::FERROKERN_DTYPE)?;
        between_replays(|| fill(&new)).map(|()| Self::wrap(new))
    }
}

impl<T: Element, A: Access> Array<T, A> {
    /// `untyped` must be of `T`, and give no more access than `A` has.
    pub(super) fn wrap(untyped: DynArray) -> Self {
        Self { untyped, types: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.untyped.shape()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.untyped.layout().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.untyped.layout().is_empty()
    }

    /// Where the elements are.
    pub fn device(&self) -> Device {
        self.untyped.device()
    }

    /// A row-major copy on the stream's device, which need not be this array's.
    pub fn copy(&self, stream: &Stream) -> Result<Array<T>> {
        self.cast(stream)
    }

    /// As [`copy`](Self::copy), with each element converted as by NumPy's `astype`.
    pub fn cast<U: Element>(&self, stream: &Stream) -> Result<Array<U>> {
        if self.device() != stream.device() {
            return between_replays(|| self.untyped.copy_to(stream, U::FERROKERN_DTYPE))
                .map(Array::wrap);
        }
        Array::filled_by(stream, self.shape(), |new| {
            ops::assign(stream, new, Untyped(&self.untyped))
        })
    }
}

impl<T: Element, A: Writable> Array<T, A> {
    /// Overwrites every element with `value`, which is broadcast.
    pub fn assign(&mut self, stream: &Stream, value: impl Operand<T>) -> Result<()> {
        let value = value.to_untyped(Private)?;
        between_replays(|| ops::assign(stream, &self.untyped, Untyped(&value)))
    }
}

impl<T: Element, A: Access> Operand<T> for &Array<T, A> {}

impl<T: Element, A: Access> sealed::Operand<T> for &Array<T, A> {
    fn to_untyped(&self, _: Private) -> Result<Cow<'_, DynArray>> {
        Ok(Cow::Borrowed(&self.untyped))
    }
}

impl<T: Element> Clone for ArrayView<'_, T> {
    fn clone(&self) -> Self {
        Self::wrap(self.untyped.clone())
    }
}

/// It leaves out the elements, since reading them would wait for the device.
impl<T: Element, A: Access> fmt::Debug for Array<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Array<{}>({:?} on {})",
            T::FERROKERN_DTYPE.rust_name(),
            self.shape(),
            self.device()
        )
    }
}
