//! Conversions from and to the `ndarray` crate's arrays.

use ferrokern_std::Item;
use ndarray::{ArrayD, ArrayRef, Dimension};

use super::operand::host_view;
use crate::base::{Error, Layout, Result};
use crate::ops::{self, Operand};
use crate::runtime::Stream;
use crate::typed::access::Access;
use crate::typed::array::Array;

impl<T: Item> Array<T> {
    /// A row-major copy, on the stream's device, of any `ndarray` array or view.
    ///
    /// ```
    /// # let stream = ferrokern::Device::preferred()?.default_stream();
    /// let host = ndarray::array![[1, 2], [3, 4]];
    /// let x = ferrokern::Array::from_ndarray(&stream, &host.t())?;
    /// assert_eq!(x.t().to_ndarray(&stream)?, host.into_dyn());
    /// # Ok::<(), ferrokern::Error>(())
    /// ```
    pub fn from_ndarray(stream: &Stream, values: &ArrayRef<T, impl Dimension>) -> Result<Self> {
        let size = size_of::<T>();
        // Only the stride of an axis that is never stepped along can be large enough to wrap.
        let strides: Vec<_> =
            values.strides().iter().map(|n| n.wrapping_mul(size as isize)).collect();
        let layout = Layout::strided(values.shape(), &strides, size)?;
        // SAFETY: the layout has the shape and strides of `values`. The view is read-only, and the
        // copy has finished with it when this function returns.
        let host = unsafe { host_view(values.as_ptr(), layout, false) }?;
        Self::filled_by(stream, values.shape(), |new| {
            ops::assign(stream, new, Operand::Array(&host))
        })
    }
}

impl<T: Item, A: Access> Array<T, A> {
    /// Waits for the elements, and gives them as an `ndarray` array.
    pub fn to_ndarray(&self, stream: &Stream) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec(stream)?)
            .map_err(|error| Error::Shape(error.to_string()))
    }
}
