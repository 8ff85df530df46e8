//! Copies between an array and host memory. Each copy has finished with the host memory when it
//! returns.

use ferrokern_std::Item;

use super::operand::host_view;
use super::{between_replays, item};
use crate::base::{Device, Error, Layout, Result, Tuple};
use crate::ops::{self, Operand};
use crate::runtime::Stream;
use crate::typed::access::{Access, Writable};
use crate::typed::array::Array;

fn layout_of<T>(values: &[T], shape: &[usize]) -> Result<Layout> {
    let layout = Layout::contiguous(shape, size_of::<T>())?;
    if layout.len() != values.len() {
        let len = values.len();
        let shape = Tuple(shape);
        return Err(Error::Shape(format!("a slice of {len} values cannot have the shape {shape}")));
    }
    Ok(layout)
}

impl<T: Item> Array<T> {
    /// A new array on the stream's device, with a copy of `values`, which are in row-major order.
    pub fn from_slice(stream: &Stream, values: &[T], shape: &[usize]) -> Result<Self> {
        // SAFETY: `layout_of` has checked that the layout covers exactly `values`. The view is read-only,
        // and the copy has finished with it when this function returns.
        let host = unsafe { host_view(values.as_ptr(), layout_of(values, shape)?, false) }?;
        Self::filled_by(stream, shape, |new| ops::assign(stream, new, Operand::Array(&host)))
    }
}

impl<T: Item, A: Writable> Array<T, A> {
    /// Overwrites the elements with as many `values`, in row-major order.
    pub fn copy_from_slice(&mut self, stream: &Stream, values: &[T]) -> Result<()> {
        // SAFETY: `layout_of` has checked that the layout covers exactly `values`. The view is read-only,
        // and the copy has finished with it when this function returns.
        let host = unsafe { host_view(values.as_ptr(), layout_of(values, self.shape())?, false) }?;
        between_replays(|| ops::assign(stream, &self.untyped, Operand::Array(&host)))
    }
}

impl<T: Item, A: Access> Array<T, A> {
    /// Waits for the elements, and writes them to as many `values`, in row-major order.
    pub fn copy_to_slice(&self, stream: &Stream, values: &mut [T]) -> Result<()> {
        let layout = layout_of(values, self.shape())?;
        // SAFETY: the layout covers exactly `values`, which is borrowed mutably, and the copy has
        // finished with it when this function returns.
        let host = unsafe { host_view(values.as_mut_ptr(), layout, true) }?;
        between_replays(|| ops::assign(stream, &host, Operand::Array(&self.untyped)))
    }

    /// Waits for the elements, and gives them in row-major order.
    pub fn to_vec(&self, stream: &Stream) -> Result<Vec<T>> {
        let mut values = Vec::new();
        if let Err(error) = values.try_reserve_exact(self.len()) {
            let device = Device::cpu()?;
            let bytes = self.len() * size_of::<T>();
            return Err(Error::OutOfMemory { device, bytes, reason: error.to_string() });
        }
        values.resize(self.len(), item::zeroed());
        self.copy_to_slice(stream, &mut values).map(|()| values)
    }

    /// Waits for the only element.
    pub fn item(&self, stream: &Stream) -> Result<T> {
        if self.len() != 1 {
            let shape = Tuple(self.shape());
            return Err(Error::Shape(format!("an array of shape {shape} is not a single item")));
        }
        let mut value = [item::zeroed()];
        self.copy_to_slice(stream, &mut value).map(|()| value[0])
    }
}
