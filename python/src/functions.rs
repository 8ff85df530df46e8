//! The operations.

use ferrokern::untyped::ops::{self, Elementwise, Matmul, Precision, Reduction};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyTuple};
use smallvec::SmallVec;

use crate::devices::{self, DeviceArgument};
use crate::errors::{OrRaise, type_name};
use crate::operand::Reading;
use crate::torch::ThreadState;
use crate::{add_functions, call, dtypes, overrides, sharing};

type Object<'py> = Bound<'py, PyAny>;

/// Runs a built-in operation, unless an operand has its own rules for NumPy's ufunc of that name.
pub fn builtin<'py, const N: usize>(
    operation: &Elementwise<'_, N>,
    arguments: [&Object<'py>; N],
    out: Option<&Object<'py>>,
    device: DeviceArgument<'_, 'py>,
) -> PyResult<Object<'py>> {
    if overrides::find(arguments.into_iter().chain(out))?.is_some() {
        return overrides::defer(operation.name(), &arguments, &[("out", out)]);
    }
    elementwise(operation, arguments, out, device)
}

pub fn elementwise<'py, const N: usize>(
    operation: &Elementwise<'_, N>,
    arguments: [&Object<'py>; N],
    out: Option<&Object<'py>>,
    device: DeviceArgument<'_, 'py>,
) -> PyResult<Object<'py>> {
    let device = devices::parse(device)?;
    let thread = ThreadState::default();
    let mut operands = SmallVec::<[_; N]>::new();
    for (argument, name) in arguments.iter().zip(operation.parameters()) {
        operands.push(Reading::input(device).or_number().sharing(&thread).read(argument, name)?);
    }
    let plan = operation.plan(std::array::from_fn(|i| operands[i].get())).or_raise()?;
    call::run(&plan, &operands, out, device, &thread)
}

macro_rules! elementwise {
    ($($_family:ident: $_kernels:tt -> $_output:ident {$(
        $(#[doc = $doc:literal])+
        $name:ident, $_into:ident($($argument:ident),*): $_dtypes:ident, $_rule:ident = $_body:expr;
    )*})*) => {
        $($(
            $(#[doc = $doc])+
            ///
            /// Broadcasting, dtypes and `out` are as in NumPy. The result is the kind of array that
            /// went in. It is computed on `device`, or else where the arrays are.
            #[pyfunction]
            #[pyo3(signature = ($($argument,)* *, out=None, device=None))]
            fn $name<'py>(
                $($argument: &Object<'py>,)*
                out: Option<&Object<'py>>,
                device: DeviceArgument<'_, 'py>,
            ) -> PyResult<Object<'py>> {
                builtin(&ops::functions::$name, [$($argument),*], out, device)
            }
        )*)*

        fn register_elementwise(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(add_functions!(module, $($name),*);)*
            // The package's exports and stubs are generated from this list.
            module.add("ELEMENTWISE", PyTuple::new(module.py(), [$($(stringify!($name),)*)*])?)
        }
    };
}

ops::elementwise_table!(elementwise);

/// Each element of `a` where the `condition` is true, and otherwise that of `b`.
///
/// The three broadcast, and the dtype is that of `a` and `b` together. The result is the kind of array that went in.
#[pyfunction]
#[pyo3(name = "where", signature = (condition, a, b, *, out=None, device=None))]
fn select<'py>(
    condition: &Object<'py>,
    a: &Object<'py>,
    b: &Object<'py>,
    out: Option<&Object<'py>>,
    device: DeviceArgument<'_, 'py>,
) -> PyResult<Object<'py>> {
    builtin(&ops::functions::r#where, [condition, a, b], out, device)
}

#[derive(Clone, Copy)]
pub enum Reducing<'a> {
    Builtin(Reduction),
    Closure(&'a ops::ReduceClosure),
}

fn parse_axes(
    reducing: Reducing<'_>,
    axis: Option<&Object<'_>>,
    rank: usize,
) -> PyResult<Option<Vec<isize>>> {
    let (name, is_search) = match reducing {
        Reducing::Builtin(reduction) => (reduction.name(), reduction.is_search()),
        Reducing::Closure(_) => ("reduction", false),
    };
    let one = |axis: &Object<'_>| {
        if axis.is_instance_of::<PyBool>() || !axis.hasattr("__index__")? {
            let expected = if is_search { "an integer" } else { "an integer, a tuple of them" };
            let found = type_name(axis);
            return Err(PyTypeError::new_err(format!(
                "{name}: `axis` must be {expected} or None, not {found}"
            )));
        }
        axis.extract::<isize>()
    };
    let Some(axis) = axis else { return Ok(None) };
    match axis.cast::<PyTuple>() {
        Ok(axes) if !is_search => {
            axes.iter().map(|axis| one(&axis)).collect::<PyResult<_>>().map(Some)
        }
        // NumPy lets all but `mean` take a scalar for a vector of one.
        _ if rank == 0 && name != "mean" && matches!(one(axis)?, 0 | -1) => Ok(None),
        _ => Ok(Some(vec![one(axis)?])),
    }
}

macro_rules! reductions {
    ($(#[doc = $doc:literal] $name:ident($($dtype:ident)?) = $reduction:ident;)*) => {
        $(
            #[doc = $doc]
            ///
            /// `axis`, `keepdims` and the result's dtype are as in NumPy. The result is the kind of
            /// array that went in, and has the same bits in every run.
            #[pyfunction]
            #[pyo3(signature = (x, axis=None, *, $($dtype=None,)? keepdims=false, out=None, device=None))]
            fn $name<'py>(
                x: &Object<'py>,
                axis: Option<&Object<'py>>,
                $($dtype: Option<&Object<'py>>,)?
                #[pyo3(from_py_with = Bound::is_truthy)] keepdims: bool,
                out: Option<&Object<'py>>,
                device: DeviceArgument<'_, 'py>,
            ) -> PyResult<Object<'py>> {
                let dtype = None$(.or($dtype))?;
                if overrides::find([x].into_iter().chain(out))?.is_some() {
                    let kept = keepdims.then(|| PyBool::new(x.py(), true).to_owned().into_any());
                    let options = [("axis", axis), ("dtype", dtype), ("keepdims", kept.as_ref()), ("out", out)];
                    return overrides::defer(stringify!($name), &[x], &options);
                }
                reduce(Reducing::Builtin(Reduction::$reduction), x, axis, dtype, keepdims, out, device)
            }
        )*

        fn register_reductions(module: &Bound<'_, PyModule>) -> PyResult<()> {
            add_functions!(module, $($name),*);
            Ok(())
        }
    };
}

pub fn reduce<'py>(
    reducing: Reducing<'_>,
    x: &Object<'py>,
    axis: Option<&Object<'py>>,
    dtype: Option<&Object<'py>>,
    keepdims: bool,
    out: Option<&Object<'py>>,
    device: DeviceArgument<'_, 'py>,
) -> PyResult<Object<'py>> {
    let device = devices::parse(device)?;
    let thread = ThreadState::default();
    let operands = [Reading::input(device).sharing(&thread).read(x, "x")?];
    let x = operands[0].array();
    let axes = parse_axes(reducing, axis, x.rank())?;
    let mut plan = match reducing {
        Reducing::Builtin(reduction) => reduction.plan(x, axes.as_deref(), keepdims),
        Reducing::Closure(closure) => closure.plan(x, axes.as_deref(), keepdims),
    };
    if let Some(dtype) = dtype.map(dtypes::parse).transpose()? {
        dtypes::warn_if_lossy(operands[0].object.py(), x.dtype(), dtype)?;
        plan = plan.and_then(|plan| plan.with_dtype(dtype));
    }
    call::run(&plan.or_raise()?, &operands, out, device, &thread)
}

reductions! {
    /// The sum of the elements. Floats are added up in float64. With a `dtype`, each is converted to that first.
    sum(dtype) = Sum;
    /// The product of real elements. Floats are multiplied in float64.
    prod(dtype) = Product;
    /// The mean of the squared deviations of real elements from their mean, as float64.
    variance() = Variance;
    /// The mean of the elements.
    mean() = Mean;
    /// The smallest element, or NaN if there is one.
    min() = Min;
    /// The largest element, or NaN if there is one.
    max() = Max;
    /// The index of the first NaN, or else of the first smallest element.
    argmin() = ArgMin;
    /// The index of the first NaN, or else of the first largest element.
    argmax() = ArgMax;
}

/// The matrix product, of vectors, matrices, or stacks of matrices that broadcast.
///
/// With `precision="ieee"`, float32 is never multiplied on tensor cores. The result is the kind of
/// array that went in. It is computed on `device`, or else where the arrays are.
#[pyfunction]
#[pyo3(signature = (a, b, *, out=None, precision=None, device=None))]
pub fn matmul<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    out: Option<&Object<'py>>,
    precision: Option<&Object<'py>>,
    device: DeviceArgument<'_, 'py>,
) -> PyResult<Object<'py>> {
    let precision = match precision {
        None => Precision::Fastest,
        Some(name) if name.extract::<String>().is_ok_and(|name| name == "ieee") => Precision::Ieee,
        Some(other) => {
            return Err(PyValueError::new_err(format!(
                "matmul: `precision` must be None or 'ieee', not {}",
                other.repr()?
            )));
        }
    };
    if overrides::find([a, b].into_iter().chain(out))?.is_some() {
        return overrides::defer("matmul", &[a, b], &[("out", out)]);
    }
    let device = devices::parse(device)?;
    let thread = ThreadState::default();
    let reading = Reading::input(device).sharing(&thread);
    let operands = [reading.read(a, "a")?, reading.read(b, "b")?];
    let plan = Matmul::plan(operands[0].array(), operands[1].array(), precision).or_raise()?;
    call::run(&plan, &operands, out, device, &thread)
}

/// `out[...] = a @ b + bias` by the `kernel` of this name, for the tool that times those and for their tests.
#[pyfunction]
#[pyo3(signature = (kernel, a, b, out, *, splits = 1, bias = None))]
fn matmul_by<'py>(
    kernel: &str,
    a: &Object<'py>,
    b: &Object<'py>,
    out: &Object<'py>,
    splits: usize,
    bias: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    matmul_into(a, b, bias, out, Some((kernel, splits)))
}

/// `out[...] = a @ b + bias`, where the product is not rounded before the bias is added.
#[pyfunction]
fn matmul_bias<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    bias: &Object<'py>,
    out: &Object<'py>,
) -> PyResult<Object<'py>> {
    matmul_into(a, b, Some(bias), out, None)
}

fn matmul_into<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    bias: Option<&Object<'py>>,
    out: &Object<'py>,
    forced: Option<(&str, usize)>,
) -> PyResult<Object<'py>> {
    let thread = ThreadState::default();
    let read = |operand, name| Reading::input(None).sharing(&thread).read(operand, name);
    let mut operands = vec![read(a, "a")?, read(b, "b")?];
    operands.extend(bias.map(|bias| read(bias, "bias")).transpose()?);
    let mut plan = Matmul::plan(operands[0].array(), operands[1].array(), Precision::Fastest);
    if let Some(bias) = operands.get(2) {
        plan = plan.and_then(|plan| plan.with_bias(bias.array()));
    }
    if let Some((kernel, splits)) = forced {
        plan = plan.map(|plan| plan.with_kernel(kernel, splits));
    }
    call::run(&plan.or_raise()?, &operands, Some(out), None, &thread)
}

/// `out[...] = value`, for the arrays of any library.
#[pyfunction]
fn assign(out: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
    let (py, value) = (out.py(), Reading::input(None).read(value, "value")?);
    call::write_to(out, Reading::input(None), |target| {
        let stream = call::choose_stream(py, [&value, target].into_iter(), None)?;
        let uses = value.used(false).into_iter().chain(target.used(true));
        let (target, value) = (target.array(), value.get());
        sharing::run(py, &stream, uses, || ops::assign(&stream, target, value))
    })
}

/// Fails unless `out` could be the output of an elementwise function that gives `result`.
#[pyfunction]
fn check_output(out: &Object<'_>, result: &Object<'_>) -> PyResult<()> {
    let (py, result) = (out.py(), Reading::input(None).read(result, "result")?);
    call::write_to(out, Reading::input(None), |target| {
        let stream = call::choose_stream(py, [&result, target].into_iter(), None)?;
        ops::check_elementwise_output(&stream, result.array(), target.array()).or_raise()
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module, assign, check_output, matmul, matmul_bias, matmul_by, select);
    register_elementwise(module)?;
    register_reductions(module)
}
