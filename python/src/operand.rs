//! Reads an argument that should be an array: ours, NumPy's, another library's, a list or a number.

use ferrokern::Device;
use ferrokern::untyped::{DType, DynArray, ForeignMemory, Scalar, ops};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyTuple};

use crate::array::Array;
use crate::errors::OrRaise;
use crate::libraries::{Library, Purpose};
use crate::sharing::Use;
use crate::torch::ThreadState;
use crate::{dtypes, imported, numpy_arrays};

/// What sort of object an operand is.
pub enum Kind<'py> {
    /// A Python number.
    Number(Scalar),
    /// A NumPy array or scalar, a list or a tuple.
    NumPy,
    Ours(Bound<'py, Array>),
    Foreign(Bound<'py, Library>),
    /// Anything else. NumPy may still make an array of it.
    Unknown,
}

impl<'py> Kind<'py> {
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast_exact::<Array>() {
            return Ok(Self::Ours(array.clone()));
        }
        if let Ok(number) = object.cast_exact::<PyFloat>() {
            return Ok(Self::Number(Scalar::Float(number.value())));
        }
        if let Some(library) = Library::known(object)? {
            return Ok(Self::Foreign(library));
        }
        // NumPy's scalars come before other subclasses, because `numpy.float64` is a `float` too.
        let is_numpy = object.is_instance_of::<PyUntypedArray>()
            || object.is_instance_of::<PyList>()
            || object.is_instance_of::<PyTuple>()
            || object.is_instance(imported!(object.py(), "numpy", "generic")?)?;
        Ok(if is_numpy {
            Self::NumPy
        } else if object.is_instance_of::<PyBool>() {
            Self::Number(Scalar::Bool(object.extract()?))
        } else if object.is_instance_of::<PyInt>() {
            Self::Number(
                object
                    .extract()
                    .map(Scalar::Int)
                    .or_else(|_| object.extract().map(Scalar::HugeInt))?,
            )
        } else if object.is_instance_of::<PyFloat>() {
            Self::Number(Scalar::Float(object.extract()?))
        } else if let Ok(number) = object.cast::<PyComplex>() {
            Self::Number(Scalar::Complex(number.real(), number.imag()))
        } else {
            Library::find(object)?.map_or(Self::Unknown, Self::Foreign)
        })
    }
}

/// An argument, and its contents as the host library takes them.
pub struct Operand<'py> {
    pub object: Bound<'py, PyAny>,
    pub name: &'static str,
    /// The library that it belongs to. It is `None` for our own arrays, and for all that NumPy reads.
    pub library: Option<Bound<'py, Library>>,
    pub value: Value<'py>,
}

pub enum Value<'py> {
    Number(Scalar),
    /// An `fk.Array` is read where it is, which is cheaper than a clone.
    Ours(Bound<'py, Array>),
    /// It is boxed because an operand is moved many times in a call.
    Array(Box<DynArray>),
}

/// How to read an operand.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub purpose: Purpose,
    /// Whether a device was chosen, so that other libraries' CPU arrays may be copied to it.
    pub has_device: bool,
    /// Whether a Python number stays one, rather than becoming an array.
    pub keeps_numbers: bool,
    /// What a list is converted to.
    pub dtype: Option<DType>,
    /// What PyTorch has already said during this call.
    pub thread: Option<&'a ThreadState>,
}

impl<'a> Reading<'a> {
    pub const fn input(device: Option<Device>) -> Self {
        Self {
            purpose: Purpose::Input,
            has_device: device.is_some(),
            keeps_numbers: false,
            dtype: None,
            thread: None,
        }
    }

    /// Reads the `value` of an assignment to elements of `dtype`.
    pub fn value_for<'py>(dtype: DType, value: &Bound<'py, PyAny>) -> PyResult<Operand<'py>> {
        let py = value.py();
        // NumPy checks that its scalars fit a signed dtype, as we check Python's numbers.
        let is_checked = dtype.kind() == ferrokern::untyped::Kind::Signed
            && value.get_type().is_subclass(imported!(py, "numpy", "number")?)?;
        let value = if is_checked { value.call_method0("item")? } else { value.clone() };
        let operand = Reading { dtype: Some(dtype), ..Reading::input(None).or_number() }
            .read(&value, "value")?;
        let from = operand.get().array().map_or(dtype, DynArray::dtype);
        dtypes::warn_if_lossy(py, from, dtype).map(|()| operand)
    }

    pub const fn or_number(self) -> Self {
        Self { keeps_numbers: true, ..self }
    }

    /// Has it reuse the answers that PyTorch gave for the call's other operands.
    pub const fn sharing(self, thread: &'a ThreadState) -> Self {
        Self { thread: Some(thread), ..self }
    }

    #[inline(always)]
    pub fn read<'py>(
        self,
        object: &Bound<'py, PyAny>,
        name: &'static str,
    ) -> PyResult<Operand<'py>> {
        self.read_as(Kind::of(object)?, object, name)
    }

    #[inline(always)]
    pub fn read_as<'py>(
        self,
        kind: Kind<'py>,
        object: &Bound<'py, PyAny>,
        name: &'static str,
    ) -> PyResult<Operand<'py>> {
        let (library, value) = match kind {
            Kind::Number(number) if self.keeps_numbers => (None, Value::Number(number)),
            Kind::Ours(array) => (None, Value::Ours(array)),
            Kind::Foreign(library) => {
                let array = self.borrow(library.get(), object, name)?;
                (Some(library), Value::Array(array))
            }
            Kind::Number(_) | Kind::NumPy | Kind::Unknown => {
                (None, Value::Array(self.convert(object, name)?))
            }
        };
        Ok(Operand { object: object.clone(), name, library, value })
    }

    // These two are not inlined, so that `read_as` can be, and builds its operand in place.

    #[inline(never)]
    fn borrow(
        &self,
        library: &Library,
        object: &Bound<'_, PyAny>,
        name: &str,
    ) -> PyResult<Box<DynArray>> {
        let own = ThreadState::default();
        let thread = self.thread.unwrap_or(&own);
        library.borrow(object, name, self.purpose, self.has_device, thread)
    }

    #[inline(never)]
    fn convert(&self, object: &Bound<'_, PyAny>, name: &str) -> PyResult<Box<DynArray>> {
        let array = numpy_arrays::convert(object, self.dtype, name)?;
        numpy_arrays::read(&array, name, ForeignMemory::Host).map(Box::new)
    }
}

impl<'py> Operand<'py> {
    /// Its entry in the list of arrays that some work uses. A number has none.
    pub fn used(&self, is_written: bool) -> Option<Use<'_, 'py>> {
        let torch = self.library.as_ref().and_then(|library| library.get().torch.as_ref());
        let tensor = torch.map(|torch| (torch, &self.object));
        self.get().array().map(|array| Use { array, is_written, tensor })
    }

    pub fn get(&self) -> ops::Operand<'_> {
        match &self.value {
            Value::Number(number) => ops::Operand::Scalar(*number),
            Value::Ours(array) => ops::Operand::Array(&array.get().0),
            Value::Array(array) => ops::Operand::Array(array),
        }
    }

    /// # Panics
    /// If it was read with `keeps_numbers`, and is one.
    pub fn array(&self) -> &DynArray {
        self.get().array().expect("numbers were read as arrays")
    }

    /// Its device. A number or an array in host memory has none, since any device can take it.
    pub fn device(&self) -> Option<Device> {
        self.get().array().filter(|array| !array.is_host()).map(DynArray::device)
    }

    /// Whether a result should be of its kind, rather than NumPy's.
    pub fn decides_kind(&self) -> bool {
        self.library.is_some() || self.object.is_exact_instance_of::<Array>()
    }

    /// Fails unless it can be used on `device`.
    pub fn check_device(&self, expected: Device) -> PyResult<()> {
        match self.device().filter(|&found| found != expected) {
            Some(found) => {
                Err(ferrokern::Error::DeviceMismatch { name: self.name, found, expected })
                    .or_raise()
            }
            None => Ok(()),
        }
    }
}
