//! Reads a kernel's arguments, and picks the instance that takes them.

use ferrokern::Device;
use ferrokern::untyped::kernel::{Argument, Kernel, Parameter};
use ferrokern::untyped::ops;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::Object;
use crate::libraries::Purpose;
use crate::operand::{Kind, Operand, Reading};
use crate::sharing::Use;
use crate::{imported, numpy_arrays};

/// An argument that has been read.
pub enum Given<'py> {
    Operand {
        operand: Operand<'py>,
        is_written: bool,
        /// A byte-swapped array, for which the operand stands in.
        swapped: Option<Object<'py>>,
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

    fn is_wrong_array_for(&self, parameter: &Parameter) -> bool {
        matches!(self.get(), array @ Argument::Array(_) if !array.could_be(parameter))
    }

    /// What is left to do after the launch.
    pub fn finish(&self) -> PyResult<()> {
        match self {
            Self::Operand { operand, is_written: true, swapped: Some(original) } => {
                original.set_item(original.py().Ellipsis(), &operand.object)
            }
            _ => Ok(()),
        }
    }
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
    let direct = pairs().map(|(object, parameter)| read_directly(&object, parameter, device));
    let direct = direct.collect::<PyResult<Vec<_>>>().map_err(|error| about(py, first, error))?;

    let mut refusal = None;
    for (position, &instance) in instances.iter().enumerate() {
        let parameters = &instance.signature().parameters;
        let fits = |(given, parameter): (&Option<Given<'_>>, &Parameter)| {
            given.as_ref().is_none_or(|given| given.get().could_be(parameter))
        };
        if instances.len() > 1 && !direct.iter().zip(parameters).all(fits) {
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
        let has_wrong_array = converted
            .iter()
            .zip(missing())
            .any(|(given, (_, parameter))| given.is_wrong_array_for(parameter));
        // If no later one takes them either, the last one's launch says why.
        if has_wrong_array && position + 1 < instances.len() {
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

/// The argument, unless what to make of it depends on the parameter's exact type.
fn read_directly<'py>(
    object: &Object<'py>,
    parameter: &'static Parameter,
    device: Option<Device>,
) -> PyResult<Option<Given<'py>>> {
    if object.is_none() {
        return Ok(Some(Given::Null));
    }
    let kind = Kind::of(object)?;
    let is_direct = match kind {
        Kind::Number(number) => !matches!(number, ferrokern::untyped::Scalar::HugeInt(_)),
        Kind::Ours(_) | Kind::Foreign(_) => true,
        Kind::NumPy => {
            !parameter.is_by_value()
                && object.cast::<PyUntypedArray>().is_ok_and(|array| !array.dtype().has_fields())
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
    let Some(swapped) = object
        .cast::<PyUntypedArray>()
        .ok()
        .filter(|array| is_written && numpy_arrays::is_swapped(array))
    else {
        return Ok(Given::Operand { operand, is_written, swapped: None });
    };
    numpy_arrays::check_swapped_output(swapped, operand.array().dtype(), &parameter.name)?;
    let native = swapped.call_method1(
        "astype",
        (crate::dtypes::to_numpy(object.py(), operand.array().dtype())?,),
    )?;
    Ok(Given::Operand {
        operand: reading.read(&native, &parameter.name)?,
        is_written,
        swapped: Some(object.clone()),
    })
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
    );
    let converted =
        imported!(object.py(), "ferrokern._arguments", "convert")?.call1((object, facts))?;
    match converted.cast::<PyBytes>() {
        Ok(bytes) => Ok(Given::Bytes(bytes.clone())),
        Err(_) => operand(Kind::of(&converted)?, &converted, parameter, device),
    }
}
