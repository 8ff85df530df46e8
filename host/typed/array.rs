//! `Array<T>`: making one, asking about it, and copying it on a device.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use ferrokern_std::Item;

use super::operand::Operand;
use super::operand::sealed::{self, Operand as _, Private};
use super::{between_replays, item};
use crate::base::{DType, Device, DeviceKind, Result, Scalar};
use crate::ops;
use crate::ops::Operand::Array as Untyped;
use crate::runtime::{DynArray, Stream};
use crate::typed::access::{Access, Exclusive, Owned, Shared, Writable};
use crate::typed::element::Cast;

/// An n-dimensional array of `T` on one device. Dropping it never waits for the device.
///
/// `T` is an [`Element`](crate::Element), or any other [`Item`], such as a struct that derives [`Plain`](derive@crate::Plain).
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

impl<T: Item> Array<T> {
    /// A new array with arbitrary but valid items, for work that writes all of them.
    ///
    /// On a GPU this queues nothing, except for an array of `bool`.
    pub fn empty(stream: &Stream, shape: &[usize]) -> Result<Self> {
        let new = Self::allocate(stream, shape)?;
        // A GPU's memory always holds definite bytes, and `sim` fills each new block. But on `cpu` it
        // may be uninitialised, which Rust must not read even as an integer.
        if stream.device().kind() == DeviceKind::Cpu || new.dtype() == DType::Bool {
            new.clear(stream)?;
        }
        Ok(Self::wrap(new))
    }

    /// A new array of zeros, on the stream's device.
    pub fn zeros(stream: &Stream, shape: &[usize]) -> Result<Self> {
        let zero = ops::Operand::Scalar(Scalar::Bool(false));
        Self::filled_by(stream, shape, |new| ops::assign(stream, new, zero))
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
        let new = Self::allocate(stream, shape)?;
        between_replays(|| fill(&new)).map(|()| Self::wrap(new))
    }

    fn allocate(stream: &Stream, shape: &[usize]) -> Result<DynArray> {
        DynArray::with_layout(stream, item::contiguous::<T>(shape)?, item::dtype::<T>())
    }
}

impl<T: Item, A: Access> Array<T, A> {
    /// `untyped` must be of `T`, and give no more access than `A` has.
    pub(super) fn wrap(untyped: DynArray) -> Self {
        Self { untyped, types: PhantomData }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.untyped.shape()[..self.untyped.rank() - usize::from(item::is_bytes::<T>())]
    }

    /// The bytes from one element to the next, along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.untyped.layout().strides()[..self.shape().len()]
    }

    /// Whether the elements lie in row-major order, without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.untyped.layout().is_contiguous()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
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
        between_replays(|| self.untyped.copy_to(stream, item::dtype::<T>())).map(Array::wrap)
    }
}

impl<T: Cast, A: Access> Array<T, A> {
    /// As [`copy`](Self::copy), with each element converted as by NumPy's `astype`.
    pub fn cast<U: Cast>(&self, stream: &Stream) -> Result<Array<U>> {
        between_replays(|| self.untyped.copy_to(stream, item::dtype::<U>())).map(Array::wrap)
    }
}

impl<T: Item, A: Writable> Array<T, A> {
    /// Overwrites every element with `value`, which is broadcast.
    pub fn assign(&mut self, stream: &Stream, value: impl Operand<T>) -> Result<()> {
        let value = value.to_untyped(Private)?;
        between_replays(|| ops::assign(stream, &self.untyped, Untyped(&value)))
    }
}

impl<T: Item, A: Access> Operand<T> for &Array<T, A> {}

impl<T: Item, A: Access> sealed::Operand<T> for &Array<T, A> {
    fn to_untyped(&self, _: Private) -> Result<Cow<'_, DynArray>> {
        Ok(Cow::Borrowed(&self.untyped))
    }
}

impl<T: Item> Clone for ArrayView<'_, T> {
    fn clone(&self) -> Self {
        Self::wrap(self.untyped.clone())
    }
}

/// It leaves out the elements, since reading them would wait for the device.
impl<T: Item, A: Access> fmt::Debug for Array<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match item::is_bytes::<T>() {
            true => std::any::type_name::<T>(),
            false => item::dtype::<T>().rust_name(),
        };
        write!(f, "Array<{name}>({:?} on {})", self.shape(), self.device())
    }
}
