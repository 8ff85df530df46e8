//! What elementwise functions accept, and how host values become untyped arrays.

use std::borrow::Cow;

use ferrokern_std::Item;
use sealed::Private;

use super::item;
use crate::base::{Layout, Result};
use crate::runtime::{DynArray, ForeignMemory};

/// A `&Array<T>` of any access, or one `T` for every element.
///
/// ```
/// # let stream = ferrokern::Device::preferred()?.default_stream();
/// let mut x = ferrokern::Array::from_slice(&stream, &[1.0f32, 4.0], &[2])?;
/// let inverse = ferrokern::divide(&stream, 1.0, &x)?;
/// ferrokern::add_assign(&stream, &mut x, &inverse)?;
/// assert_eq!(x.to_vec(&stream)?, [2.0, 4.25]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub trait Operand<T>: sealed::Operand<T> {}

pub(super) mod sealed {
    use super::{Cow, DynArray, Result};

    /// Only this crate can create one, so only this crate can call `to_untyped`.
    pub struct Private;

    pub trait Operand<T> {
        /// The result may point at `self`, so a clone of it must not outlive the borrow.
        fn to_untyped(&self, _: Private) -> Result<Cow<'_, DynArray>>;
    }
}

impl<T: Item> Operand<T> for T {}

impl<T: Item> sealed::Operand<T> for T {
    /// A single number in host memory is passed to the kernel by value, with no copy to the device.
    /// Any other item is copied.
    fn to_untyped(&self, _: Private) -> Result<Cow<'_, DynArray>> {
        let layout = Layout::contiguous(&[], size_of::<T>())?;
        // SAFETY: the layout reaches only `self`, which the read-only result borrows.
        unsafe { host_view(self, layout, false) }.map(Cow::Owned)
    }
}

/// An untyped array over host memory, which does not keep that memory alive.
///
/// # Safety
/// The elements that `layout` reaches from `first` must stay valid for as long as the result is used:
/// for reading, and also for writing if `writable`.
pub(super) unsafe fn host_view<T: Item>(
    first: *const T,
    layout: Layout,
    writable: bool,
) -> Result<DynArray> {
    let address = first.expose_provenance();
    let (dtype, layout) = (item::dtype::<T>(), item::untyped_layout::<T>(layout));
    // SAFETY: the caller guarantees that the elements outlive every use, so no owner is needed.
    unsafe {
        DynArray::borrowed(address, dtype, layout, writable, ForeignMemory::Host, Box::new(()))
    }
}
