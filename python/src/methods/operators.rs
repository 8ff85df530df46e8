//! The implementation of `fk.Array`'s binary operators.

use ferrokern::untyped::ops::{self, Elementwise};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::{Array, Object};
use crate::operand::Kind;
use crate::{callback, functions, intern, overrides};

/// A binary operator.
#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Matmul,
}

impl Operator {
    const ALL: [Self; 5] = [Self::Add, Self::Subtract, Self::Multiply, Self::Divide, Self::Matmul];

    /// Its name in Python's special methods, as in `__add__`.
    fn method(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "sub",
            Self::Multiply => "mul",
            Self::Divide => "truediv",
            Self::Matmul => "matmul",
        }
    }

    /// Its operation, unless it is `@`.
    fn operation(self) -> Option<&'static Elementwise<'static, 2>> {
        match self {
            Self::Add => Some(&ops::functions::add),
            Self::Subtract => Some(&ops::functions::subtract),
            Self::Multiply => Some(&ops::functions::multiply),
            Self::Divide => Some(&ops::functions::divide),
            Self::Matmul => None,
        }
    }

    fn apply<'py>(
        self,
        [a, b]: [&Object<'py>; 2],
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        match self.operation() {
            Some(operation) => functions::builtin(operation, [a, b], out, None),
            None => functions::matmul(a, b, out, None, None),
        }
    }

    pub fn forward<'py>(self, this: &Object<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
        if overrides::has_own_rules(other)? {
            let offer = callback!(this.py(), offer_operator)?;
            return offer.call1((
                self.operation().map_or("matmul", Elementwise::name),
                this,
                other,
            ));
        }
        if refuses_ufuncs(other)? || is_unknown(other)? {
            return Ok(not_implemented(this.py()));
        }
        self.apply([this, other], None)
    }

    pub fn reflected<'py>(self, this: &Object<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
        if refuses_ufuncs(other)? || (!overrides::has_own_rules(other)? && is_unknown(other)?) {
            return Ok(not_implemented(this.py()));
        }
        self.apply([other, this], None)
    }

    pub fn in_place<'py>(
        self,
        this: &Bound<'py, Array>,
        other: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        // Like a NumPy scalar, an element that indexing returned is immutable. For `x[i] += y`,
        // Python then assigns the new value to `x[i]`.
        if this.get().0.is_element_copy() && this.get().0.rank() == 0 {
            return self.forward(this, other);
        }
        self.apply([this, other], Some(this))
    }
}

/// Installs `_iadd`, `_isub` and the others as the in-place operators. PyO3's own `__iadd__` always
/// returns the left operand. That is wrong if the left operand is an immutable element, or if the
/// right operand handles the operation.
pub fn define_in_place(class: &Bound<'_, PyType>) -> PyResult<()> {
    Operator::ALL.map(Operator::method).into_iter().try_for_each(|name| {
        class.setattr(format!("__i{name}__"), class.getattr(format!("_i{name}"))?)
    })
}

/// Runs a comparison, or returns `NotImplemented` if the type of `other` should handle it.
pub fn comparison<'py>(
    other: &Object<'py>,
    run: impl FnOnce() -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    if overrides::has_own_rules(other)? || is_unknown(other)? || refuses_ufuncs(other)? {
        return Ok(not_implemented(other.py()));
    }
    run()
}

fn is_unknown(other: &Object<'_>) -> PyResult<bool> {
    Ok(!other.is_instance_of::<Array>() && matches!(Kind::of(other)?, Kind::Unknown))
}

/// With `__array_ufunc__ = None`, a type asks that arrays leave all operators to it.
fn refuses_ufuncs(other: &Object<'_>) -> PyResult<bool> {
    // Looking up a missing attribute is slow, so skip that for the usual operands.
    if overrides::is_plain(other)? {
        return Ok(false);
    }
    let method = other.get_type().getattr_opt(intern!(other.py(), "__array_ufunc__"))?;
    Ok(method.is_some_and(|method| method.is_none()))
}

fn not_implemented(py: Python<'_>) -> Object<'_> {
    py.NotImplemented().into_bound(py)
}
