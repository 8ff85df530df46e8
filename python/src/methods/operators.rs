//! The operators of `fk.Array`.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "PyO3's code for these slots counts as ours inside a macro"
)]

use ferrokern::untyped::ops::{self, Elementwise};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::{Array, Object};
use crate::operand::Kind;
use crate::{callback, functions, intern, overrides};

/// A binary operator: its operation, unless it is `@`.
#[derive(Clone, Copy)]
struct Operator(Option<&'static Elementwise<'static, 2>>);

macro_rules! operators {
    ($($forward:ident $reflected:ident $in_place:ident $(($modulus:ident))? = $operation:expr;)*) => {
        #[pymethods]
        impl Array {$(
            fn $forward<'py>(this: &Bound<'py, Self>, other: &Object<'py> $(, $modulus: Option<&Object<'py>>)?) -> PyResult<Object<'py>> {
                $(if $modulus.is_some() {
                    return Ok(not_implemented(this.py()));
                })?
                Operator($operation).forward(this, other)
            }

            fn $reflected<'py>(this: &Bound<'py, Self>, other: &Object<'py> $(, $modulus: Option<&Object<'py>>)?) -> PyResult<Object<'py>> {
                $(if $modulus.is_some() {
                    return Ok(not_implemented(this.py()));
                })?
                Operator($operation).reflected(this, other)
            }

            #[pyo3(signature = (other, /))]
            fn $in_place<'py>(this: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                Operator($operation).in_place(this, other)
            }
        )*}

        const IN_PLACE: &[&str] = &[$(stringify!($in_place)),*];
    };
}

operators! {
    __add__ __radd__ _iadd = Some(&ops::functions::add);
    __sub__ __rsub__ _isub = Some(&ops::functions::subtract);
    __mul__ __rmul__ _imul = Some(&ops::functions::multiply);
    __truediv__ __rtruediv__ _itruediv = Some(&ops::functions::divide);
    __floordiv__ __rfloordiv__ _ifloordiv = Some(&ops::functions::floor_divide);
    __mod__ __rmod__ _imod = Some(&ops::functions::remainder);
    __pow__ __rpow__ _ipow(modulus) = Some(&ops::functions::pow);
    __and__ __rand__ _iand = Some(&ops::functions::bitwise_and);
    __or__ __ror__ _ior = Some(&ops::functions::bitwise_or);
    __xor__ __rxor__ _ixor = Some(&ops::functions::bitwise_xor);
    __lshift__ __rlshift__ _ilshift = Some(&ops::functions::bitwise_left_shift);
    __rshift__ __rrshift__ _irshift = Some(&ops::functions::bitwise_right_shift);
    __matmul__ __rmatmul__ _imatmul = None;
}

#[pymethods]
impl Array {
    fn __neg__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        functions::elementwise(&ops::functions::negative, [this], None, None)
    }

    fn __abs__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        functions::elementwise(&ops::functions::abs, [this], None, None)
    }

    fn __invert__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        functions::elementwise(&ops::functions::bitwise_invert, [this], None, None)
    }

    fn __pos__(&self, py: Python<'_>) -> PyResult<Self> {
        self.copy(py)
    }

    fn __richcmp__<'py>(
        this: &Bound<'py, Self>,
        other: &Object<'py>,
        comparison: CompareOp,
    ) -> PyResult<Object<'py>> {
        let operation = match comparison {
            CompareOp::Lt => &ops::functions::less,
            CompareOp::Le => &ops::functions::less_equal,
            CompareOp::Eq => &ops::functions::equal,
            CompareOp::Ne => &ops::functions::not_equal,
            CompareOp::Gt => &ops::functions::greater,
            CompareOp::Ge => &ops::functions::greater_equal,
        };
        Operator(Some(operation)).forward(this, other)
    }
}

impl Operator {
    fn apply<'py>(
        self,
        [a, b]: [&Object<'py>; 2],
        out: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        match self.0 {
            Some(operation) => functions::builtin(operation, [a, b], out, None),
            None => functions::matmul(a, b, out, None, None),
        }
    }

    fn forward<'py>(self, this: &Object<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
        if overrides::has_own_rules(other)? {
            let offer = callback!(this.py(), offer_operator)?;
            return offer.call1((self.0.map_or("matmul", Elementwise::name), this, other));
        }
        if refuses_ufuncs(other)? || is_unknown(other)? {
            return Ok(not_implemented(this.py()));
        }
        self.apply([this, other], None)
    }

    fn reflected<'py>(self, this: &Object<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
        if refuses_ufuncs(other)? || (!overrides::has_own_rules(other)? && is_unknown(other)?) {
            return Ok(not_implemented(this.py()));
        }
        self.apply([other, this], None)
    }

    fn in_place<'py>(self, this: &Bound<'py, Array>, other: &Object<'py>) -> PyResult<Object<'py>> {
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
    IN_PLACE.iter().try_for_each(|name| class.setattr(format!("_{name}__"), class.getattr(name)?))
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
