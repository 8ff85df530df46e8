//! Calls a method that is written in C without looking it up each time.
//!
//! For a getter such as a tensor's `data_ptr`, Python's look-up and call protocol take as long as
//! the method itself.

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyString, PyTuple, PyType};

type Object<'py> = Bound<'py, PyAny>;

/// A method of one class. Where it is not a C function of a known form, or the receiver is of
/// another class, it is called by name.
pub struct Method {
    class: Py<PyType>,
    name: Py<PyString>,
    function: Option<Function>,
}

#[derive(Clone, Copy)]
enum Function {
    NoArguments(ffi::PyCFunction),
    WithKeywords(ffi::PyCFunctionWithKeywords),
}

impl Method {
    /// The method `name` of the class of `example`.
    pub fn of(example: &Object<'_>, name: &str) -> Self {
        let (class, name) = (example.get_type(), PyString::intern(example.py(), name));
        // It is bound by hand, since an attribute of the example itself says nothing of its class.
        let bound = class.getattr(&name).and_then(|it| it.call_method1("__get__", (example,)));
        let function = bound.ok().and_then(|bound| Function::of(&bound, example));
        Self { class: class.unbind(), name: name.unbind(), function }
    }

    #[inline]
    pub fn call0<'py>(&self, receiver: &Object<'py>) -> PyResult<Object<'py>> {
        let Some(Function::NoArguments(function)) = self.function_for(receiver) else {
            return receiver.call_method0(&self.name);
        };
        // SAFETY: the GIL is held, and this is how Python calls a `METH_NOARGS` method of the
        // receiver's class. It gives a new reference, or sets an exception.
        unsafe {
            Bound::from_owned_ptr_or_err(receiver.py(), function(receiver.as_ptr(), null_mut()))
        }
    }

    #[inline]
    pub fn call1<'py>(
        &self,
        receiver: &Object<'py>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Object<'py>> {
        let Some(Function::WithKeywords(function)) = self.function_for(receiver) else {
            return receiver.call_method1(&self.name, arguments);
        };
        // SAFETY: the GIL is held, and this is how Python calls a `METH_VARARGS | METH_KEYWORDS`
        // method of the receiver's class. It gives a new reference, or sets an exception.
        unsafe {
            let result = function(receiver.as_ptr(), arguments.as_ptr(), null_mut());
            Bound::from_owned_ptr_or_err(receiver.py(), result)
        }
    }

    fn function_for(&self, receiver: &Object<'_>) -> Option<Function> {
        self.function.filter(|_| receiver.get_type_ptr().cast() == self.class.as_ptr())
    }
}

impl Function {
    /// The C function of `bound`, if that is a built-in method whose `self` is `receiver`.
    fn of(bound: &Object<'_>, receiver: &Object<'_>) -> Option<Self> {
        const WITH_KEYWORDS: i32 = ffi::METH_VARARGS | ffi::METH_KEYWORDS;
        let bound = bound.cast_exact::<PyCFunction>().ok()?.as_ptr();
        // SAFETY: `bound` is a built-in function, and its flags give the true type of its pointer.
        // Python never unloads an extension, so the code stays.
        unsafe {
            let is_method = ffi::PyCFunction_GetSelf(bound) == receiver.as_ptr();
            let function = ffi::PyCFunction_GetFunction(bound).filter(|_| is_method)?;
            match ffi::PyCFunction_GetFlags(bound) {
                ffi::METH_NOARGS => Some(Self::NoArguments(function)),
                WITH_KEYWORDS => Some(Self::WithKeywords(std::mem::transmute::<
                    ffi::PyCFunction,
                    ffi::PyCFunctionWithKeywords,
                >(function))),
                _ => None,
            }
        }
    }
}
