//! Copies, conversions and fills, within a device and between two.

use std::borrow::Cow;

use super::apply::{self, apply};
use super::{Operand, staging};
use crate::base::{DType, Device, Error, Result, Scalar, Tuple, shape};
use crate::kernel::Copier;
use crate::ops::backend::Mapper;
use crate::runtime::{DynArray, ForeignMemory, Stream};

/// NumPy's `target[...] = value`: broadcasts, and converts between any two dtypes.
pub fn assign(stream: &Stream, target: &DynArray, value: Operand<'_>) -> Result<()> {
    staging::check_device(stream, "destination", target)?;
    staging::check_writable("the destination", target)?;
    let source = match value {
        Operand::Array(source) => source,
        Operand::Scalar(scalar) => {
            scalar.to_word(target.dtype())?;
            return apply(stream, &Mapper::identity(target.dtype()), [value], target);
        }
    };
    staging::check_operand(stream, "value", source)?;
    let mut trimmed = source.clone();
    while trimmed.rank() > target.rank() && trimmed.shape()[0] == 1 {
        trimmed = trimmed.select(0, 0)?;
    }
    if !shape::broadcasts_to(trimmed.shape(), target.shape()) {
        let from = Tuple(source.shape());
        let to = Tuple(target.shape());
        return Err(Error::Shape(format!(
            "could not broadcast `value` from shape {from} into shape {to}"
        )));
    }
    apply::copy(stream, &trimmed, target)
}

/// Copies `source` to an `out` of the same shape, with the checks that apply to any operation's
/// output.
pub fn copy_into(stream: &Stream, source: &DynArray, out: &DynArray) -> Result<()> {
    let result = (source.shape(), source.dtype());
    staging::check_output(stream, "copying", result, out, out.shape() == source.shape())?;
    assign(stream, out, Operand::Array(source))
}

/// Copies the arguments of users' kernels with the built-in copy kernels.
pub struct BuiltinCopier;

impl Copier for BuiltinCopier {
    fn assign(&self, stream: &Stream, target: &DynArray, source: &DynArray) -> Result<()> {
        assign(stream, target, Operand::Array(source))
    }

    fn stage<'a>(&self, stream: &Stream, array: &'a DynArray) -> Result<Cow<'a, DynArray>> {
        staging::input(stream, array)
    }
}

impl DynArray {
    /// A new array with `value` in every element.
    pub fn full(stream: &Stream, shape: &[usize], value: Scalar, dtype: DType) -> Result<Self> {
        let array = Self::empty(stream, shape, dtype)?;
        assign(stream, &array, Operand::Scalar(value)).map(|()| array)
    }

    /// A new row-major copy with this `dtype` on the stream's device. This array may be on any
    /// device.
    pub fn copy_to(&self, stream: &Stream, dtype: DType) -> Result<Self> {
        let copy = Self::empty(stream, self.shape(), dtype)?;
        if self.is_host() || self.device() == stream.device() {
            return assign(stream, &copy, Operand::Array(self)).map(|()| copy);
        }
        if stream.is_in_graph() {
            let (from, to) = (self.device(), stream.device());
            return Err(Error::Invalid(format!(
                "a graph cannot copy from {from} to {to}; do that before recording"
            )));
        }
        let cpu = Device::cpu()?.default_stream();
        let on_host = if self.device() == cpu.device() {
            self.as_host()?
        } else {
            let on_host = Self::empty(&cpu, self.shape(), self.dtype())?.as_host()?;
            assign(&self.device().default_stream(), &on_host, Operand::Array(self))?;
            on_host
        };
        assign(stream, &copy, Operand::Array(&on_host)).map(|()| copy)
    }

    /// An array on `cpu` as a host array, which other devices accept.
    fn as_host(&self) -> Result<Self> {
        let layout = self.layout().clone();
        let owner = Box::new(self.clone());
        // SAFETY: this is the address and the layout of `self`, which `cpu` keeps in host memory,
        // and `owner` keeps it alive.
        unsafe {
            Self::borrowed(
                self.address(),
                self.dtype(),
                layout,
                self.is_writable(),
                ForeignMemory::Host,
                owner,
            )
        }
    }
}
