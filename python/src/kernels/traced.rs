//! Calls on arrays that have no memory yet, because JAX is tracing the caller.

use ferrokern::Device;
use ferrokern::untyped::kernel::{Function, LaunchConfig, Request};
use ferrokern::untyped::ops::BuiltinCopier;
use ferrokern::untyped::{DynArray, ForeignMemory, Layout};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arguments::{self, Given};
use super::parameter::Parameter;
use super::{Object, keywords};
use crate::array::Array;
use crate::dtypes;
use crate::errors::OrRaise;

/// The base class of `ferrokern.jax.Buffer`. A call that has one goes to its method `_trace_call`.
#[pyclass(module = "ferrokern._native", frozen, subclass)]
pub struct Traced;

#[pymethods]
impl Traced {
    #[new]
    #[pyo3(signature = (*_arguments))]
    fn new(_arguments: &Bound<'_, PyTuple>) -> Self {
        Self
    }
}

/// The first of a call's arguments that is [`Traced`].
pub fn find<'py>(
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> Option<Object<'py>> {
    let named = keywords.into_iter().flatten().map(|(_, value)| value);
    arguments.iter().chain(named).find(|argument| argument.is_instance_of::<Traced>())
}

/// Checks a call, and packs it. `resolve(argument, parameter)` is called for each argument in order.
/// For an array it returns anything with a `shape` and a `dtype`, and otherwise the value to pass.
pub fn pack<'py>(
    function: &Function,
    arguments: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
    resolve: &Object<'py>,
    config: &LaunchConfig,
) -> PyResult<Vec<u64>> {
    let (py, stream) = (arguments.py(), &Device::cpu().or_raise()?.default_stream());
    let (arguments, choices) = keywords::read(function, arguments, Some(keywords))?;
    let stand_in = |(argument, parameter)| {
        let resolved = resolve.call1((argument, Parameter(parameter)))?;
        if parameter.is_by_value() || resolved.is_none() {
            return Ok(resolved);
        }
        let array = without_memory(&resolved, &parameter.name, stream.device())?;
        Ok(Bound::new(py, Array(array))?.into_any())
    };
    let pairs = arguments.iter().zip(&function.signature().parameters);
    let stand_ins = pairs.map(stand_in).collect::<PyResult<Vec<_>>>();
    let stand_ins = stand_ins.map_err(|it| arguments::about(py, function.instances()[0], it))?;
    let (kernel, given) = arguments::read(function, &choices, &PyTuple::new(py, stand_ins)?, None)?;
    let arguments = &given.iter().map(Given::get).collect::<Vec<_>>();
    let request = Request { stream, config, arguments, copier: &BuiltinCopier, choices: &choices };
    function.pack(kernel, &request).or_raise()
}

/// A row-major array with the shape and dtype of `like`, whose elements must not be touched.
fn without_memory(like: &Object<'_>, name: &str, device: Device) -> PyResult<DynArray> {
    /// It is aligned for any item, and no page is ever mapped there.
    const NOWHERE: usize = 1 << 62;
    let dtype = dtypes::from_numpy(like.getattr("dtype")?.cast()?, name)?;
    let shape: Vec<usize> = like.getattr("shape")?.extract()?;
    let layout = Layout::contiguous(&shape, dtype.size()).or_raise()?;
    let memory = ForeignMemory::Device { device, stream: None, defer_drop: false };
    // SAFETY: the array never leaves `pack`, where choosing an instance and packing the call look only
    // at its dtype and layout.
    unsafe { DynArray::borrowed(NOWHERE, dtype, layout, true, memory, Box::new(())) }.or_raise()
}
