//! Reads a kernel's arguments.

use ferrokern::Device;
use ferrokern::untyped::kernel::{Argument, Call, Choice, Function, Kernel, Parameter};
use ferrokern::untyped::{DynArray, ForeignMemory, Scalar, ops};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::Object;
use crate::errors::{self, OrRaise};
use crate::libraries::Purpose;
use crate::operand::{Kind, Operand, Reading};
use crate::sharing::Use;
use crate::torch::ThreadState;
use crate::{callback, numpy_arrays};

/// An argument that has been read.
pub enum Given<'py> {
    Operand {
        operand: Operand<'py>,
        is_written: bool,
        /// A byte-swapped array and its memory. The operand is a copy of it in native order.
        swapped: Option<Box<(Object<'py>, DynArray)>>,
    },
    Bytes(Bound<'py, PyBytes>),
    Null,
    /// It cannot be read until the instance is known. [`read`] returns none of these.
    Unread,
}

impl<'py> Given<'py> {
    pub fn operand(&self) -> Option<&Operand<'py>> {
        match self {
            Self::Operand { operand, .. } => Some(operand),
            _ => None,
        }
    }

    pub fn used(&self) -> Option<Use<'_, 'py>> {
        match self {
            Self::Operand { operand, is_written, .. } => operand.used(*is_written),
            _ => None,
        }
    }

    pub fn get(&self) -> Argument<'_> {
        match self {
            Self::Operand { operand, .. } => match operand.get() {
                ops::Operand::Array(array) => Argument::Array(array),
                ops::Operand::Scalar(scalar) => Argument::Scalar(scalar),
            },
            Self::Bytes(bytes) => Argument::Bytes(bytes.as_bytes()),
            Self::Null => Argument::Null,
            Self::Unread => unreachable!("every argument has been read"),
        }
    }

    /// The array in the caller's own memory.
    fn memory(&self) -> Option<&DynArray> {
        match self {
            Self::Operand { swapped: Some(swapped), .. } => Some(&swapped.1),
            _ => self.operand()?.get().array(),
        }
    }

    /// What is left to do after the launch.
    pub fn finish(&self) -> PyResult<()> {
        match self {
            Self::Operand { operand, is_written: true, swapped: Some(swapped) } => {
                let original = &swapped.0;
                original.set_item(original.py().Ellipsis(), &operand.object)
            }
            _ => Ok(()),
        }
    }
}

/// The launch sees only copies of byte-swapped arrays, so it cannot tell whether those overlap.
pub fn check_swapped(kernel: Kernel, given: &[Given<'_>]) -> PyResult<()> {
    if !given.iter().any(|given| matches!(given, Given::Operand { swapped: Some(_), .. })) {
        return Ok(());
    }
    let pairs = kernel.signature().parameters.iter().zip(given);
    let arrays = pairs.filter(|(parameter, _)| !parameter.is_by_value());
    let arrays = arrays.filter_map(|(parameter, given)| Some((parameter, given.memory()?)));
    kernel.check_overlap(&arrays).or_raise()
}

/// Puts the kernel's name in front of an error about an argument.
pub fn about(py: Python<'_>, kernel: Kernel, error: PyErr) -> PyErr {
    let ours = [
        py.get_type::<PyTypeError>(),
        py.get_type::<PyValueError>(),
        py.get_type::<PyOverflowError>(),
    ];
    match ours.into_iter().find(|class| error.get_type(py).is(class)) {
        Some(class) => PyErr::from_type(
            class,
            format!("kernel `{}`: {}", kernel.signature().name, error.value(py)),
        ),
        None => error,
    }
}

/// The instance of `function` that takes `arguments`, and those as it takes them.
pub fn read<'py>(
    function: &Function,
    choices: &[Choice],
    arguments: &Bound<'py, PyTuple>,
    device: Option<Device>,
) -> PyResult<(Kernel, Vec<Given<'py>>)> {
    let (py, instances) = (arguments.py(), function.instances());
    let pairs = arguments.iter_borrowed().zip(&function.signature().parameters);
    // What does not depend on the instance is read once: an exchange with another library is slow.
    let thread = ThreadState::default();
    let reading = Reading::input(device).or_number().sharing(&thread);
    let mut direct = Vec::with_capacity(pairs.len());
    for (position, (object, parameter)) in pairs.enumerate() {
        let has_fields = |it: &Kernel| it.signature().parameters[position].layout.is_some();
        let given = read_directly(&object, parameter, instances.iter().any(has_fields), reading);
        direct.push(given.map_err(|error| about(py, instances[0], error))?);
    }

    let call = Arguments { objects: arguments, direct, reading };
    let (instance, converted) = function.choose(choices, &call)?;
    let mut given = call.direct;
    let unread = given.iter_mut().filter(|given| matches!(given, Given::Unread));
    unread.zip(converted).for_each(|(given, converted)| *given = converted);
    Ok((instance, given))
}

/// A call's arguments while its instance is being chosen.
struct Arguments<'a, 'py> {
    objects: &'a Bound<'py, PyTuple>,
    /// Each as far as it can be read without knowing the instance.
    direct: Vec<Given<'py>>,
    reading: Reading<'a>,
}

impl<'py> Call for Arguments<'_, 'py> {
    type Converted = Given<'py>;
    type Error = PyErr;

    fn argument(&self, position: usize) -> Option<Argument<'_>> {
        let given = &self.direct[position];
        (!matches!(given, Given::Unread)).then(|| given.get())
    }

    fn convert(&self, instance: Kernel, position: usize) -> PyResult<Given<'py>> {
        let parameter = &instance.signature().parameters[position];
        convert(&self.objects.get_item(position)?, parameter, self.reading)
            .map_err(|error| about(self.objects.py(), instance, error))
    }

    fn converted(converted: &Self::Converted) -> Argument<'_> {
        converted.get()
    }

    fn error(error: ferrokern::Error) -> PyErr {
        errors::exception(error)
    }
}

/// The argument, unless what to make of it depends on the parameter's exact type. `has_fields`
/// says that some instance takes a struct or an enum there.
#[inline(always)]
fn read_directly<'py>(
    object: &Object<'py>,
    parameter: &'static Parameter,
    has_fields: bool,
    reading: Reading<'_>,
) -> PyResult<Given<'py>> {
    // A number may be an enum's tag, and `None` an `Option`.
    let is_packed = has_fields && parameter.is_by_value();
    if object.is_none() {
        return Ok(if is_packed { Given::Unread } else { Given::Null });
    }
    let kind = Kind::of(object)?;
    let is_direct = match kind {
        Kind::Number(number) => {
            !is_packed && !matches!(number, Scalar::HugeInt(_) | Scalar::Complex(..))
        }
        Kind::Ours(_) | Kind::Foreign(_) => true,
        Kind::NumPy => {
            let is_records = |array: &Bound<'_, PyUntypedArray>| {
                let dtype = array.dtype();
                dtype.has_fields() || (has_fields && dtype.kind() == b'c')
            };
            !parameter.is_by_value() && object.cast().is_ok_and(|array| !is_records(array))
        }
        Kind::Unknown => false,
    };
    if is_direct { operand(kind, object, parameter, reading) } else { Ok(Given::Unread) }
}

#[inline(always)]
fn operand<'py>(
    kind: Kind<'py>,
    object: &Object<'py>,
    parameter: &'static Parameter,
    reading: Reading<'_>,
) -> PyResult<Given<'py>> {
    let is_written = parameter.is_written();
    let reading =
        Reading { purpose: if is_written { Purpose::Output } else { Purpose::Input }, ..reading };
    let in_numpy = if matches!(kind, Kind::NumPy) { object.cast().ok() } else { None };
    let operand = reading.read_as(kind, object, &parameter.name)?;
    match in_numpy.filter(|array| numpy_arrays::is_swapped(array)) {
        Some(swapped) => byte_swapped(operand, swapped, parameter, reading),
        None => Ok(Given::Operand { operand, is_written, swapped: None }),
    }
}

/// The argument for a byte-swapped array, of which `operand` is a copy in native order.
#[cold]
fn byte_swapped<'py>(
    operand: Operand<'py>,
    swapped: &Bound<'py, PyUntypedArray>,
    parameter: &'static Parameter,
    reading: Reading<'_>,
) -> PyResult<Given<'py>> {
    let is_written = parameter.is_written();
    let object = swapped.as_any();
    let dtype = operand.array().dtype();
    let memory = numpy_arrays::view(swapped, dtype, ForeignMemory::Host)?;
    let operand = match is_written {
        true => {
            numpy_arrays::check_swapped_output(swapped, dtype, &parameter.name)?;
            let native = crate::dtypes::to_numpy(object.py(), dtype)?;
            reading.read(&swapped.call_method1("astype", (native,))?, &parameter.name)?
        }
        false => operand,
    };
    Ok(Given::Operand { operand, is_written, swapped: Some(Box::new((object.clone(), memory))) })
}

/// Lists, NumPy's scalars and structs: `_arguments.py` makes a number, an array or bytes of them.
fn convert<'py>(
    object: &Object<'py>,
    parameter: &'static Parameter,
    reading: Reading<'_>,
) -> PyResult<Given<'py>> {
    numpy_arrays::refuse_masks(object, &parameter.name, 0)?;
    let converted =
        callback!(object.py(), convert)?.call1((object, super::parameter::Parameter(parameter)))?;
    match converted.cast::<PyBytes>() {
        Ok(bytes) => Ok(Given::Bytes(bytes.clone())),
        Err(_) => operand(Kind::of(&converted)?, &converted, parameter, reading),
    }
}
