//! What the arithmetic operators share.

use ferrokern::untyped::ops::Elementwise;
use pyo3::prelude::*;

use super::{Array, Object};
use crate::functions;
use crate::operand::Kind;

/// Runs a binary operator, unless `other` is of a type that should get its own turn.
pub fn operator<'py>(
    other: &Object<'py>,
    run: impl FnOnce() -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    let is_ours = other.is_instance_of::<Array>();
    if !is_ours && matches!(Kind::of(other)?, Kind::Unknown) {
        return Ok(other.py().NotImplemented().into_bound(other.py()));
    }
    run()
}

pub fn forward<'py>(
    operation: &Elementwise<'_, 2>,
    this: &Object<'py>,
    other: &Object<'py>,
) -> PyResult<Object<'py>> {
    operator(other, || functions::elementwise(operation, [this, other], None, None))
}

pub fn reflected<'py>(
    operation: &Elementwise<'_, 2>,
    this: &Object<'py>,
    other: &Object<'py>,
) -> PyResult<Object<'py>> {
    operator(other, || functions::elementwise(operation, [other, this], None, None))
}

pub fn in_place<'py>(
    operation: &Elementwise<'_, 2>,
    this: &Object<'py>,
    other: &Object<'py>,
) -> PyResult<()> {
    functions::elementwise(operation, [this, other], Some(this), None).map(drop)
}
