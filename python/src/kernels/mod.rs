//! Users' kernels. `_kernels.py` wraps these classes in the public ones.

mod arguments;
mod field;
mod keywords;
mod parameter;
mod traced;
mod tuning;
mod warnings;

use std::borrow::Cow;
use std::path::PathBuf;

use arguments::Given;
use ferrokern::Error;
use ferrokern::untyped::kernel::{self, Dim3, LaunchConfig, Order, Request};
use ferrokern::untyped::ops::BuiltinCopier;
use parameter::Parameter;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyList, PyTuple, PyType};
use smallvec::SmallVec;

use crate::devices::{self, DeviceArgument};
use crate::errors::{OrRaise, detached, type_name};
use crate::{call, sharing, stream, xla};

type Object<'py> = Bound<'py, PyAny>;

/// An instance's generic arguments as text, and the block and shared bytes that it states.
type StatedLaunch = (String, Option<(u32, u32, u32)>, Option<usize>);

#[pyclass(module = "ferrokern._native", frozen)]
struct Module(kernel::Module);

#[pymethods]
impl Module {
    #[staticmethod]
    fn compile(py: Python<'_>, path: PathBuf, min_arch: Option<&str>) -> PyResult<Self> {
        detached(py, || kernel::Module::compile(&path, min_arch)).map(Self)
    }

    #[staticmethod]
    fn compile_text(
        py: Python<'_>,
        name: &str,
        text: &str,
        dependencies: Option<&str>,
        min_arch: Option<&str>,
    ) -> PyResult<Self> {
        detached(py, || kernel::Module::compile_text(name, text, dependencies, min_arch)).map(Self)
    }

    #[staticmethod]
    fn from_ptx(ptx: &str, files: Option<Vec<(PathBuf, Vec<u8>)>>) -> PyResult<Self> {
        kernel::Module::from_ptx(ptx, files).map(Self).or_raise()
    }

    #[staticmethod]
    fn from_foreign_ptx(ptx: &str, signatures: Vec<(String, String)>) -> PyResult<Self> {
        let signatures =
            signatures.iter().map(|(name, parameters)| (name.as_str(), parameters.as_str()));
        kernel::Module::from_foreign_ptx(ptx, signatures).map(Self).or_raise()
    }

    #[getter]
    fn ptx(&self, py: Python<'_>) -> PyResult<Cow<'static, str>> {
        detached(py, || self.0.ptx())
    }

    #[getter]
    fn split_ptx(&self, py: Python<'_>) -> PyResult<Cow<'static, str>> {
        detached(py, || self.0.split_ptx())
    }

    #[getter]
    fn files<'py>(
        &self,
        py: Python<'py>,
    ) -> Option<Vec<(&'static std::ffi::OsStr, Bound<'py, PyBytes>)>> {
        Some(
            self.0
                .files()?
                .iter()
                .map(|(path, text)| (path.as_os_str(), PyBytes::new(py, text)))
                .collect(),
        )
    }

    /// The warnings about the PTX that exists so far, each as its category and its message.
    fn warnings<'py>(&self, py: Python<'py>) -> Vec<(Bound<'py, PyType>, String)> {
        let all = py.detach(|| self.0.warnings());
        all.into_iter().map(|it| (warnings::category(py, &it), it.message)).collect()
    }

    /// The same kernels with the results in a file, and the warning if those are stale.
    fn with_tuning(&self, py: Python<'_>, path: PathBuf) -> PyResult<(Self, Option<String>)> {
        let (module, warning) =
            py.detach(|| self.0.with_tuning(&path)).map_err(tuning::file_error)?;
        Ok((Self(module), warning))
    }

    fn export_tuning(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.tuner().export(&path)).map_err(tuning::file_error)
    }

    fn kernels(&self) -> Vec<Kernel> {
        self.0.functions().into_iter().map(Kernel).collect()
    }
}

/// A `#[kernel]` function with all of its instances.
#[pyclass(module = "ferrokern._native", frozen)]
struct Kernel(kernel::Function);

#[pymethods]
impl Kernel {
    #[getter]
    fn name(&self) -> &'static str {
        &self.0.signature().name
    }

    #[getter]
    fn doc(&self) -> &'static str {
        &self.0.signature().doc
    }

    /// The parameters of each instance.
    #[getter]
    fn instances(&self) -> Vec<Vec<Parameter>> {
        let signatures = self.0.instances().iter().map(|instance| instance.signature());
        signatures.map(|signature| signature.parameters.iter().map(Parameter).collect()).collect()
    }

    /// Each generic constant, with the values that are listed for it.
    #[getter]
    fn constants<'py>(&self, py: Python<'py>) -> PyResult<Vec<(&'static str, Vec<Object<'py>>)>> {
        let generics = self.0.signature().generics.iter().enumerate();
        let constants = generics.filter(|(_, generic)| generic.value.is_some());
        let listed = |position| {
            self.0
                .listed(position)
                .into_iter()
                .map(|it| keywords::to_python(py, it))
                .collect::<PyResult<_>>()
        };
        constants.map(|(position, generic)| Ok((&*generic.name, listed(position)?))).collect()
    }

    /// The names of the constants that are tuned.
    #[getter]
    fn tuned(&self) -> Vec<&'static str> {
        self.0.signature().generics.iter().filter(|it| it.is_tuned).map(|it| &*it.name).collect()
    }

    fn tuning_results<'py>(&self, py: Python<'py>) -> PyResult<Vec<tuning::Fields<'py>>> {
        tuning::results(py, &self.0)
    }

    /// What each instance states about its launch.
    #[getter]
    fn launches(&self) -> Vec<StatedLaunch> {
        let stated = |signature: &kernel::Signature| {
            let block = signature.block.map(|Dim3 { x, y, z }| (x, y, z));
            (signature.generic_arguments(), block, signature.shared_bytes)
        };
        self.0.instances().iter().map(|instance| stated(instance.signature())).collect()
    }

    /// The registers and static shared bytes of each instance that the default device can run, if it
    /// is a GPU.
    fn resources(&self, py: Python<'_>) -> PyResult<Vec<(u32, u32)>> {
        let device = devices::default(py)?;
        let each = self.0.instances().iter().filter_map(|instance| {
            instance.resources(device).transpose().filter(|_| !instance.is_refused(device))
        });
        detached(py, || {
            let mut all: Vec<_> = each.collect();
            // An instance for a newer GPU is refused as invalid. It counts only if all of them are.
            if all.iter().any(Result::is_ok) {
                all.retain(|used| !matches!(used, Err(Error::Invalid(_))));
            }
            all.into_iter().map(|used| used.map(|it| (it.registers, it.shared_bytes))).collect()
        })
    }

    /// `order` is for `sim`: 0 runs threads forward, 1 backward, and any other scatters them.
    /// With `find_race`, the launch is recorded, and the result describes its first data race.
    #[pyo3(signature = (arguments, keywords, /, grid=None, block=None, shared_bytes=None, stream=None, device=None, order=0, find_race=false))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn launch<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
        grid: Option<&Object<'py>>,
        block: Option<&Object<'py>>,
        shared_bytes: Option<&Object<'py>>,
        stream: Option<&Object<'py>>,
        device: DeviceArgument<'_, 'py>,
        order: u64,
        find_race: bool,
    ) -> PyResult<Option<String>> {
        let py = arguments.py();
        let (arguments, choices) = keywords::read(&self.0, arguments, keywords)?;
        let config = self.config(grid, block, shared_bytes)?.order(match order {
            0 => Order::Forward,
            1 => Order::Backward,
            seed => Order::Scattered(seed),
        });
        let (stream, device) = self.placement(stream, devices::parse(device)?)?;
        let (kernel, given) = arguments::read(&self.0, &choices, &arguments, device)?;
        arguments::check_swapped(kernel, &given)?;
        let chosen = call::choose_stream(py, given.iter().filter_map(Given::operand), device);
        let chosen = chosen.map_err(|error| arguments::about(py, kernel, error))?;
        let stream = stream.map_or(chosen, stream::or_recorder);
        let mut arguments = SmallVec::<[_; 8]>::new();
        arguments.extend(given.iter().map(Given::get));
        let uses = given.iter().filter_map(Given::used);
        // SAFETY: a safe kernel has no preconditions. Python has no `unsafe` block, so a caller who loads
        // an `unsafe` kernel thereby accepts its contract.
        let (kernel, race) = sharing::run(py, &stream, uses, || unsafe {
            let (stream, config, arguments) = (&stream, &config, &arguments[..]);
            let request =
                Request { stream, config, arguments, copier: &BuiltinCopier, choices: &choices };
            let kernel = self.0.tuner().tune(kernel, &request)?;
            let race = match find_race {
                true => kernel.find_race(stream, config, arguments, &BuiltinCopier),
                false => kernel.launch(stream, config, arguments, &BuiltinCopier).map(|()| None),
            };
            Ok((kernel, race?))
        })?;
        given.iter().try_for_each(Given::finish)?;
        warnings::warn(py, kernel.take_warnings(stream.device())).map(|()| race)
    }

    /// The report on the instance that a call would launch. Without any arguments, there is one for
    /// each instance that has the given constants.
    #[pyo3(signature = (arguments, keywords, /, grid=None, block=None, shared_bytes=None, stream=None, device=None))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn reports<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        grid: Option<&Object<'py>>,
        block: Option<&Object<'py>>,
        shared_bytes: Option<&Object<'py>>,
        stream: Option<&Object<'py>>,
        device: DeviceArgument<'_, 'py>,
    ) -> PyResult<Vec<String>> {
        let py = arguments.py();
        let config = self.config(grid, block, shared_bytes)?;
        let (stream, device) = self.placement(stream, devices::parse(device)?)?;
        if let Some(choices) = keywords::only_constants(&self.0, arguments, keywords)? {
            let device = device.map_or_else(|| devices::default(py), Ok)?;
            let report = |instance: kernel::Kernel| match instance.report(device, &config) {
                // A candidate that does not fit must not hide the reports on the others.
                Err(why @ (Error::Invalid(_) | Error::Compile(_)))
                    if instance.signature().is_tuned() =>
                {
                    Ok(format!("{} does not fit: {why}", instance.signature().quoted_name()))
                }
                outcome => outcome.map(|report| report.to_string()),
            };
            return detached(py, || self.0.with_constants(&choices).map(report).collect());
        }
        let (arguments, choices) = keywords::read(&self.0, arguments, Some(keywords))?;
        let (kernel, given) = arguments::read(&self.0, &choices, &arguments, device)?;
        let chosen = call::choose_stream(py, given.iter().filter_map(Given::operand), device);
        let stream = stream.unwrap_or(chosen.map_err(|error| arguments::about(py, kernel, error))?);
        let arguments: Vec<_> = given.iter().map(Given::get).collect();
        let report = detached(py, || {
            let (stream, config, arguments) = (&stream, &config, &arguments[..]);
            let request =
                Request { stream, config, arguments, copier: &BuiltinCopier, choices: &choices };
            let kernel = self.0.tuner().peek(kernel, &request)?;
            kernel.report_for(stream, config, arguments, &BuiltinCopier)
        })?;
        Ok(vec![report.to_string()])
    }

    /// The call as XLA's handler takes it. `resolve` is described in `traced.rs`.
    #[pyo3(signature = (arguments, keywords, resolve, /, grid=None, block=None, shared_bytes=None))]
    fn pack<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        resolve: &Object<'py>,
        grid: Option<&Object<'py>>,
        block: Option<&Object<'py>>,
        shared_bytes: Option<&Object<'py>>,
    ) -> PyResult<Vec<u64>> {
        let config = self.config(grid, block, shared_bytes)?;
        traced::pack(&self.0, arguments, keywords, resolve, &config)
    }

    /// Makes it known to XLA's handler, and returns its key there.
    fn register_with_xla(&self) -> String {
        xla::register_function(&self.0)
    }
}

impl Kernel {
    fn config(
        &self,
        grid: Option<&Object<'_>>,
        block: Option<&Object<'_>>,
        shared_bytes: Option<&Object<'_>>,
    ) -> PyResult<LaunchConfig> {
        let mut config = LaunchConfig::new();
        if let Some(block) = block {
            config = config.block(self.extent(block, "block")?);
        }
        if let Some(bytes) = shared_bytes {
            config = config.shared_bytes(self.count(bytes, "shared_bytes")? as usize);
        }
        if let Some(grid) = grid {
            config = config.grid(self.extent(grid, "grid")?);
        }
        Ok(config)
    }

    fn count(&self, value: &Object<'_>, name: &str) -> PyResult<u32> {
        let kernel = self.name();
        if value.is_instance_of::<PyBool>() || !value.hasattr("__index__")? {
            return Err(PyTypeError::new_err(format!(
                "kernel `{kernel}`: `{name}` takes integers, not {}",
                type_name(value)
            )));
        }
        value.extract().map_err(|_| {
            PyValueError::new_err(format!(
                "kernel `{kernel}`: {value} is out of range for `{name}`"
            ))
        })
    }

    fn extent(&self, value: &Object<'_>, name: &str) -> PyResult<Dim3> {
        if !value.is_instance_of::<PyTuple>() && !value.is_instance_of::<PyList>() {
            return self.count(value, name).map(Dim3::from);
        }
        let lengths =
            value.try_iter()?.map(|len| self.count(&len?, name)).collect::<PyResult<Vec<_>>>()?;
        match lengths[..] {
            [x] => Ok(x.into()),
            [x, y] => Ok((x, y).into()),
            [x, y, z] => Ok((x, y, z).into()),
            _ => Err(PyValueError::new_err(format!(
                "kernel `{}`: `{name}` has 1 to 3 axes, and cannot be {value}",
                self.name()
            ))),
        }
    }

    /// The stream and the device that were asked for. A stream implies its device.
    fn placement(
        &self,
        stream: Option<&Object<'_>>,
        device: Option<ferrokern::Device>,
    ) -> PyResult<(Option<ferrokern::Stream>, Option<ferrokern::Device>)> {
        let (kernel, Some(stream)) = (self.name(), stream) else { return Ok((None, device)) };
        let Ok(stream) = stream.cast::<stream::Stream>().map(|stream| stream.get().0.clone())
        else {
            return Err(PyTypeError::new_err(format!(
                "kernel `{kernel}`: `stream` must be an fk.Stream, not {}",
                type_name(stream)
            )));
        };
        match (device, stream.device()) {
            (Some(device), found) if device != found => Err(PyValueError::new_err(format!(
                "kernel `{kernel}`: `stream` is on {found}, but `device` is {device}"
            ))),
            (_, found) => Ok((Some(stream), Some(found))),
        }
    }
}

/// The base class of `fk.Kernel`, which makes it callable without a Python frame.
#[pyclass(module = "ferrokern._native", frozen, subclass)]
struct Launcher(Py<Kernel>);

#[pymethods]
impl Launcher {
    #[new]
    fn new(kernel: Py<Kernel>) -> Self {
        Self(kernel)
    }

    /// This is what makes `help` take a kernel for a function, and show its signature. If it were
    /// written in Python, `torch.compile` could not read a kernel from an object's attribute.
    fn __get__(this: Py<Self>, _instance: &Object<'_>, _owner: &Object<'_>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*arguments, grid=None, block=None, shared_bytes=None, stream=None, device=None, **keywords))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        grid: Option<&Object<'py>>,
        block: Option<&Object<'py>>,
        shared_bytes: Option<&Object<'py>>,
        stream: Option<&Object<'py>>,
        device: DeviceArgument<'_, 'py>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let kernel = self.0.get();
        let outcome =
            kernel.launch(arguments, keywords, grid, block, shared_bytes, stream, device, 0, false);
        // A launch always refuses a traced array, so ordinary calls need not look for one.
        let Err(error) = outcome else { return Ok(()) };
        let traced = traced::find(arguments, keywords).ok_or(error)?;
        let options = (grid, block, shared_bytes, stream.is_some() || device.is_some());
        traced.call_method1("_trace_call", (&self.0, arguments, keywords, options)).map(drop)
    }
}

/// Puts `value` in the dictionary of a class. Unlike `setattr`, this leaves the class's slots as they
/// are, so a special method that is set here is found by introspection, but not called by Python.
#[pyfunction]
fn set_without_slot(cls: &Bound<'_, PyType>, name: &str, value: &Object<'_>) -> PyResult<()> {
    // SAFETY: the GIL is held, and the function gives a new reference or sets an exception.
    let dictionary = unsafe {
        let pointer = ffi::PyObject_GenericGetDict(cls.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(cls.py(), pointer)?
    };
    // The cache of attributes borrows its values, so the old one must outlive its entry there.
    let _old = dictionary.cast::<PyDict>()?.get_item(name)?;
    dictionary.set_item(name, value)?;
    // SAFETY: the GIL is held, and `cls` is a type. This clears its cache of attributes.
    unsafe { ffi::PyType_Modified(cls.as_type_ptr()) };
    Ok(())
}

/// Writes the sources of the device library to a folder.
#[pyfunction]
fn write_device_library(folder: PathBuf) -> PyResult<()> {
    kernel::write_device_library(&folder)
        .map_err(|error| pyo3::exceptions::PyOSError::new_err(error.to_string()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    warnings::register(module)?;
    crate::add_functions!(module, set_without_slot, write_device_library);
    module.add_class::<Module>()?;
    module.add_class::<field::Field>()?;
    module.add_class::<Parameter>()?;
    module.add_class::<Launcher>()?;
    module.add_class::<traced::Traced>()?;
    module.add_class::<Kernel>()
}
