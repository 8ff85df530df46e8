//! The methods of `fk.Array`. `_methods.py` adds those that call one of the package's functions.

mod host;
mod index;
mod operators;

use ferrokern::untyped::DType;
use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyTuple};

use crate::array::Array;
use crate::errors::OrRaise;
use crate::sharing;
use crate::{callback, cuda_array_interface, dlpack, dtypes, imported, stream};

type Object<'py> = Bound<'py, PyAny>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Array>()?;
    operators::define_in_place(&module.py().get_type::<Array>())
}

impl Array {
    fn converted(&self, py: Python<'_>, dtype: DType) -> PyResult<Self> {
        dtypes::warn_if_lossy(py, self.0.dtype(), dtype)?;
        let stream = stream::current(self.0.device());
        sharing::copy(py, &stream, &self.0, dtype).map(Self)
    }
}

#[pymethods]
impl Array {
    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The bytes from one element to the next, along each axis.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.layout().strides())
    }

    /// The type of the elements, as a NumPy dtype.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtypes::to_numpy(py, self.0.dtype())
    }

    /// The dtype's name, which is known even where NumPy lacks the dtype.
    #[getter]
    fn _dtype_name(&self) -> &'static str {
        self.0.dtype().name()
    }

    /// The name of the device that it is on.
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.rank()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.0.layout().len()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.dtype().size()
    }

    /// The bytes in all elements.
    #[getter]
    fn nbytes(&self) -> usize {
        self.size() * self.itemsize()
    }

    /// A view with the axes in reverse order.
    #[getter(T)]
    fn transposed(&self) -> Self {
        Self(self.0.transposed())
    }

    /// The same elements under a new shape, in which one length may be -1.
    ///
    /// The result is a view where strides can express it, and a copy otherwise.
    #[pyo3(signature = (*shape))]
    fn reshape(&self, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let lengths = index::new_shape(shape, self.size())?;
        match self.0.reshaped(&lengths).or_raise()? {
            Some(view) => Ok(Self(view)),
            None => self.copy(shape.py())?.reshape(shape),
        }
    }

    #[getter]
    fn _address(&self) -> usize {
        self.0.address()
    }

    #[getter]
    fn _is_contiguous(&self) -> bool {
        self.0.layout().is_contiguous()
    }

    /// Views of the real and the imaginary part, if the dtype is complex.
    #[getter]
    fn _parts(&self) -> Option<(Self, Self)> {
        self.0.parts().map(|parts| parts.map(Self).into())
    }

    fn _viewed(&self, dtype: &Object<'_>) -> PyResult<Self> {
        self.0.viewed_as(dtypes::parse(dtype)?).map(Self).or_raise()
    }

    fn _permuted(&self, order: Vec<usize>) -> PyResult<Self> {
        self.0.permute(&order).map(Self).or_raise()
    }

    fn _broadcast(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.0.broadcast_to(&shape).map(Self).or_raise()
    }

    /// A copy as another dtype. With `copy=False`, the array itself if it has that dtype.
    #[pyo3(signature = (dtype, *, copy=true))]
    fn astype(this: &Bound<'_, Self>, dtype: &Object<'_>, copy: bool) -> PyResult<Py<Self>> {
        let dtype = dtypes::parse(dtype)?;
        if !copy && dtype == this.get().0.dtype() {
            return Ok(this.clone().unbind());
        }
        Py::new(this.py(), this.get().converted(this.py(), dtype)?)
    }

    /// A row-major copy on the same device.
    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        self.converted(py, self.0.dtype())
    }

    /// A copy as a NumPy array: a new one, or `out`.
    #[pyo3(signature = (out=None))]
    fn numpy<'py>(&self, py: Python<'py>, out: Option<&Object<'py>>) -> PyResult<Object<'py>> {
        match out {
            Some(out) => host::into_numpy(&self.0, out).map(|()| out.clone()),
            None => host::to_numpy(py, &self.0, self.0.dtype()),
        }
    }

    /// The only element, as a Python number.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        host::item(py, &self.0)
    }

    /// The elements, as nested lists of Python numbers.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        host::to_plain_numpy(py, &self.0)?.call_method0("tolist")
    }

    /// The elements' bytes, in row-major order.
    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        host::to_bytes(py, &self.0)
    }

    fn __len__(&self) -> PyResult<usize> {
        self.0
            .shape()
            .first()
            .copied()
            .ok_or_else(|| PyTypeError::new_err("an array without axes has no length"))
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let positions =
            imported!(this.py(), "builtins", "range")?.call1((this.get().__len__()?,))?;
        imported!(this.py(), "builtins", "map")?.call1((this.getattr("__getitem__")?, positions))
    }

    fn __reversed__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let len = self.__len__()?;
        let reversed = self.0.slice(0, len.saturating_sub(1), -1, len).or_raise()?;
        Self::__iter__(&Bound::new(py, Self(reversed))?)
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, index: &Object<'py>) -> PyResult<Object<'py>> {
        index::get(this, index)
    }

    fn __setitem__<'py>(
        this: &Bound<'py, Self>,
        index: &Object<'py>,
        value: &Object<'py>,
    ) -> PyResult<()> {
        index::set(this, index, value)
    }

    fn __delitem__(&self, _index: &Object<'_>) -> PyResult<()> {
        Err(PyValueError::new_err("cannot delete array elements"))
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        host::item(py, &self.0)?.is_truthy()
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        host::number(py, &self.0)?.extract()
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        imported!(py, "builtins", "complex")?.call1((host::number(py, &self.0)?,))
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        imported!(py, "builtins", "int")?.call1((host::number(py, &self.0)?,))
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        match self.0.dtype().kind() {
            ferrokern::untyped::Kind::Signed | ferrokern::untyped::Kind::Unsigned => {
                host::number(py, &self.0)
            }
            _ => Err(PyTypeError::new_err(format!(
                "an array of {} cannot be an index",
                self.0.dtype()
            ))),
        }
    }

    fn __format__<'py>(this: &Bound<'py, Self>, format: &str) -> PyResult<Object<'py>> {
        match format {
            "" => this.str().map(Bound::into_any),
            _ => host::number(this.py(), &this.get().0)?.call_method1("__format__", (format,)),
        }
    }

    fn __repr__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let has_values = !stream::current(this.get().0.device()).is_recording();
        callback!(this.py(), array_repr)?.call1((this, has_values))
    }

    fn __copy__(&self, py: Python<'_>) -> PyResult<Self> {
        self.copy(py)
    }

    fn __deepcopy__(&self, memo: &Object<'_>) -> PyResult<Self> {
        self.copy(memo.py())
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        callback!(this.py(), reduce_array)?.call1((this,))
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<&Object<'py>>,
        copy: Option<bool>,
    ) -> PyResult<Object<'py>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err(
                "an fk.Array becomes a NumPy array only by a copy, and copy=False",
            ));
        }
        imported!(py, "numpy", "asarray")?.call1((self.numpy(py, None)?, dtype))
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __array_ufunc__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        callback!(arguments.py(), apply_ufunc)?.call(arguments, keywords)
    }

    #[pyo3(signature = (function, types, arguments, keywords, /))]
    fn __array_function__<'py>(
        this: &Bound<'py, Self>,
        function: &Object<'py>,
        types: &Object<'py>,
        arguments: &Object<'py>,
        keywords: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        callback!(this.py(), apply_function)?.call1((this, function, types, arguments, keywords))
    }

    /// When Dask combines two chunks, it dispatches on the one with the higher priority. NumPy's is
    /// zero.
    #[classattr]
    fn __array_priority__() -> f64 {
        1.0
    }

    /// Dask measures chunks by this, when it decides which to move or spill.
    fn __sizeof__(&self) -> usize {
        size_of::<Self>() + self.nbytes()
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i128>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        dlpack::export(
            py,
            &self.0,
            &dlpack::Request { stream, max_version, device: dl_device, copy },
        )
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_of(self.0.device())
    }

    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        cuda_array_interface::export(py, &self.0)
    }
}
