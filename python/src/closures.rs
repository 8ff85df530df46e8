//! Rust closures as operations. `_closures.py` has the public classes that wrap these.

use ferrokern::untyped::ops::{self, Elementwise};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::devices::DeviceArgument;
use crate::errors::{OrRaise, type_name};
use crate::functions::Reducing;
use crate::operand::Kind;
use crate::{dtypes, functions, overrides};

type Object<'py> = Bound<'py, PyAny>;

/// Refuses an operand that overrides NumPy's operations. A closure is not a NumPy function, so such
/// an operand cannot say what should happen to its units or its mask.
fn refuse_own_rules<'py>(operands: &[Object<'py>], out: Option<&Object<'py>>) -> PyResult<()> {
    let Some(found) = overrides::find(operands.iter().chain(out))? else { return Ok(()) };
    Err(PyTypeError::new_err(format!(
        "a closure cannot take a {}, which has its own rules for NumPy's operations: its units, \
         mask or labels would be lost. Pass its plain values, such as `numpy.asarray(x)`",
        type_name(found)
    )))
}

#[pyclass(module = "ferrokern._native", frozen)]
struct MapClosure(ops::MapClosure);

#[pymethods]
impl MapClosure {
    #[new]
    fn new(closure: &str, results: Vec<Option<Object<'_>>>, chosen: usize) -> PyResult<Self> {
        let results = results.iter().map(|dtype| dtype.as_ref().map(dtypes::parse).transpose());
        ops::MapClosure::new(closure, results.collect::<PyResult<_>>()?, chosen)
            .map(Self)
            .or_raise()
    }

    /// The name of the result's dtype, unless it is that of the operands.
    #[getter]
    fn dtype(&self) -> Option<&'static str> {
        self.0.result().map(|dtype| dtype.name())
    }

    fn apply<'py>(
        &self,
        operands: Vec<Object<'py>>,
        out: Option<&Object<'py>>,
        device: DeviceArgument<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        refuse_own_rules(&operands, out)?;
        macro_rules! by_count {
            ($($count:literal)*) => {
                match operands.len() {
                    $($count => {
                        let operation = Elementwise::<$count>::of(&self.0).or_raise()?;
                        functions::elementwise(&operation, std::array::from_fn(|i| &operands[i]), out, device)
                    })*
                    count => Err(PyTypeError::new_err(format!("the closure takes {} operands, but got {count}", self.0.arity()))),
                }
            };
        }
        by_count!(1 2 3 4 5 6 7 8)
    }
}

#[pyclass(module = "ferrokern._native", frozen)]
struct ReduceClosure {
    closure: ops::ReduceClosure,
    #[pyo3(get)]
    dtype: Option<&'static str>,
}

#[pymethods]
impl ReduceClosure {
    #[new]
    fn new(
        map: Option<&str>,
        combine: &str,
        identity: &Object<'_>,
        dtype: Option<&Object<'_>>,
    ) -> PyResult<Self> {
        let Kind::Number(number) = Kind::of(identity)? else {
            return Err(PyTypeError::new_err(format!(
                "`identity` must be a number, not {}",
                type_name(identity)
            )));
        };
        let dtype = dtype.map(dtypes::parse).transpose()?;
        let closure = ops::ReduceClosure::new(map, combine, number, dtype).or_raise()?;
        Ok(Self { closure, dtype: dtype.map(|dtype| dtype.name()) })
    }

    fn apply<'py>(
        &self,
        x: &Object<'py>,
        axis: Option<&Object<'py>>,
        keepdims: bool,
        out: Option<&Object<'py>>,
        device: DeviceArgument<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        refuse_own_rules(std::slice::from_ref(x), out)?;
        functions::reduce(Reducing::Closure(&self.closure), x, axis, None, keepdims, out, device)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<MapClosure>()?;
    module.add_class::<ReduceClosure>()
}
