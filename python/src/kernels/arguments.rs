//! Reads a kernel's arguments, and picks the instance that takes them.

use ferrokern::Device;
use ferrokern::untyped::kernel::{Argument, Kernel, Parameter};
use ferrokern::untyped::{DynArray, ForeignMemory, ops};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::Object;
use super::field::Field;
use crate::errors::OrRaise;
use crate::libraries::Purpose;
use crate::operand::{Kind, Operand, Reading};
use crate::sharing::Use;
use crate::{imported, numpy_arrays};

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

/// The first of `instances` that takes `arguments`, and those as it takes them.
pub fn read<'py>(
    instances: &[Kernel],
    arguments: &Bound<'py, PyTuple>,
    device: Option<Device>,
) -> PyResult<(Kernel, Vec<Given<'py>>)> {
    let (py, first) = (arguments.py(), instances[0]);
    let pairs = || arguments.iter().zip(&first.signature().parameters);
    // What does not depend on the instance is read once: an exchange with another library is slow.
    let direct = pairs().enumerate().map(|(position, (object, parameter))| {
        let has_fields = |it: &Kernel| it.signature().parameters[position].layout.is_some();
        read_directly(&object, parameter, instances.iter().any(has_fields), device)
    });
    let direct = direct.collect::<PyResult<Vec<_>>>().map_err(|error| about(py, first, error))?;

    let takes_direct = |instance: &Kernel| {
        let mut pairs = direct.iter().zip(&instance.signature().parameters);
        pairs.all(|(given, parameter)| given.as_ref().is_none_or(|it| it.get().could_be(parameter)))
    };
    let mut refusal = None;
    for (position, &instance) in instances.iter().enumerate() {
        let parameters = &instance.signature().parameters;
        if instances.len() > 1 && !takes_direct(&instance) {
            continue;
        }
        let missing = || {
            let pairs = arguments.iter().zip(parameters).zip(&direct);
            pairs.filter_map(|(pair, given)| given.is_none().then_some(pair))
        };
        let converted = missing().map(|(object, parameter)| convert(&object, parameter, device));
        let converted = match converted.collect::<PyResult<Vec<_>>>() {
            Ok(converted) => converted,
            Err(error) => {
                refusal = refusal.or(Some(about(py, instance, error)));
                continue;
            }
        };
        let has_wrong_data = converted
            .iter()
            .zip(missing())
            .any(|(given, (_, parameter))| !given.get().could_be(parameter));
        // If no later one takes them either, the last one's launch says why.
        if has_wrong_data && instances[position + 1..].iter().any(takes_direct) {
            continue;
        }
        let mut converted = converted.into_iter();
        let given = direct.into_iter().filter_map(|given| given.or_else(|| converted.next()));
        return Ok((instance, given.collect()));
    }
    Err(refusal.unwrap_or_else(|| no_instance(instances, &direct)))
}

fn no_instance(instances: &[Kernel], given: &[Option<Given<'_>>]) -> PyErr {
    let parameters = |instance: &Kernel| instance.signature().parameters.iter();
    let found = parameters(&instances[0]).zip(given).filter_map(|(parameter, given)| {
        Some(format!("`{}` is {}", parameter.name, given.as_ref()?.get()))
    });
    let offered = instances.iter().map(|instance| {
        let list: Vec<_> = parameters(instance)
            .map(|parameter| format!("{}: {parameter}", parameter.name))
            .collect();
        format!("({})", list.join(", "))
    });
    let (name, found, offered) =
        (&instances[0].signature().name, found.collect::<Vec<_>>(), offered.collect::<Vec<_>>());
    PyTypeError::new_err(format!(
        "kernel `{name}`: {}, and no instance takes that; they take {}",
        found.join(", "),
        offered.join(" or ")
    ))
}

/// The argument, unless what to make of it depends on the parameter's exact type. `has_fields`
/// says that some instance takes a struct or an enum there.
fn read_directly<'py>(
    object: &Object<'py>,
    parameter: &'static Parameter,
    has_fields: bool,
    device: Option<Device>,
) -> PyResult<Option<Given<'py>>> {
    // A number may be an enum's tag, and `None` an `Option`.
    let is_packed = has_fields && parameter.is_by_value();
    if object.is_none() {
        return Ok((!is_packed).then_some(Given::Null));
    }
    let kind = Kind::of(object)?;
    let is_direct = match kind {
        Kind::Number(number) => {
            !is_packed && !matches!(number, ferrokern::untyped::Scalar::HugeInt(_))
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
    is_direct.then(|| operand(kind, object, parameter, device)).transpose()
}

fn operand<'py>(
    kind: Kind<'py>,
    object: &Object<'py>,
    parameter: &'static Parameter,
    device: Option<Device>,
) -> PyResult<Given<'py>> {
    let is_written = parameter.is_written();
    let reading = Reading {
        purpose: if is_written { Purpose::Output } else { Purpose::Input },
        ..Reading::input(device).or_number()
    };
    let operand = reading.read_as(kind, object, &parameter.name)?;
    let Some(swapped) = object.cast().ok().filter(|array| numpy_arrays::is_swapped(array)) else {
        return Ok(Given::Operand { operand, is_written, swapped: None });
    };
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
    device: Option<Device>,
) -> PyResult<Given<'py>> {
    numpy_arrays::refuse_masks(object, &parameter.name, 0)?;
    let dtype = parameter.element.dtype().map(|dtype| dtype.name());
    let facts = (
        &parameter.name,
        parameter.to_string(),
        dtype,
        parameter.size,
        parameter.is_by_value(),
        parameter.is_written(),
        PyTuple::new(object.py(), &parameter.lengths)?,
        parameter.layout.as_ref().map(Field),
    );
    let converted =
        imported!(object.py(), "ferrokern._arguments", "convert")?.call1((object, facts))?;
    match converted.cast::<PyBytes>() {
        Ok(bytes) => Ok(Given::Bytes(bytes.clone())),
        Err(_) => operand(Kind::of(&converted)?, &converted, parameter, device),
    }
}
