//! One call of an operation: where it runs, and where its result goes.

use ferrokern::untyped::ops::Planned;
use ferrokern::{Device, Stream};
use numpy::PyUntypedArray;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::array::Array;
use crate::errors::type_name;
use crate::libraries::Purpose;
use crate::operand::{Kind, Operand, Reading, Value};
use crate::torch::ThreadState;
use crate::{allocation, devices, numpy_arrays, sharing, stream};

/// The stream for work on `operands`, which is on `device` or else on the operands' own device. It is
/// the current stream of the first operand whose library has one, and otherwise our current stream.
pub fn choose_stream<'a, 'py: 'a>(
    py: Python<'py>,
    operands: impl Iterator<Item = &'a Operand<'py>> + Clone,
    device: Option<Device>,
) -> PyResult<Stream> {
    let device = match device.or_else(|| operands.clone().find_map(Operand::device)) {
        Some(device) => device,
        None => devices::default(py)?,
    };
    operands.clone().try_for_each(|operand| operand.check_device(device))?;
    let mut foreign = operands
        .filter(|operand| operand.library.as_ref().is_some_and(|it| it.get().has_current_stream));
    let theirs = foreign.find_map(|operand| operand.array().producer_stream());
    Ok(theirs.cloned().map_or_else(|| stream::current(device), stream::or_recorder))
}

/// Runs `plan`, and returns `out` or else a new array of the operands' kind.
pub fn run<'py>(
    plan: &(impl Planned + Sync),
    operands: &[Operand<'py>],
    out: Option<&Bound<'py, PyAny>>,
    device: Option<Device>,
    thread: &ThreadState,
) -> PyResult<Bound<'py, PyAny>> {
    let py = operands[0].object.py();
    if let Some(out) = out {
        return run_into(plan, operands, out, device, thread).map(|()| out.clone());
    }
    let stream = choose_stream(py, operands.iter(), device)?;
    let reads = operands.iter().filter_map(|operand| operand.used(false));
    let Some(like) = operands.iter().find(|operand| operand.decides_kind()) else {
        if stream.is_recording()
            && operands
                .iter()
                .all(|operand| operand.get().array().is_none_or(|array| array.rank() == 0))
        {
            return Err(PyValueError::new_err(
                "the result would be in host memory, which a graph cannot use: no operand is a device array",
            ));
        }
        let (result, view) = numpy_arrays::empty(py, plan.shape(), plan.dtype())?;
        sharing::run(py, &stream, reads, || plan.run(&stream, &view))?;
        // As from NumPy's own functions, a result without axes is a scalar.
        return if plan.shape().is_empty() {
            result.get_item(PyTuple::empty(py))
        } else {
            Ok(result.into_any())
        };
    };
    let Some(library) = like.library.as_ref().map(Bound::get) else {
        let result = sharing::run(py, &stream, reads, || plan.run_new(&stream))?;
        return Ok(Bound::new(py, Array(result))?.into_any());
    };
    match allocation::result(library, like, plan.shape(), plan.dtype(), device.is_some(), thread)? {
        Some((result, view)) => {
            let stream = allocation::with_temporaries(operands, stream);
            let fill = || view.clear_if_recording(&stream).and_then(|()| plan.run(&stream, &view));
            sharing::run(py, &stream, reads, fill).map(|()| result)
        }
        None if stream.is_recording() => Err(PyValueError::new_err(format!(
            "a graph cannot give a result of type {}, since a replay would change it; use fk.asarray on the operands",
            type_name(&like.object)
        ))),
        None => {
            library.adopt(sharing::run(py, &stream, reads, || plan.run_new(&stream))?, &like.object)
        }
    }
}

fn run_into<'py>(
    plan: &(impl Planned + Sync),
    operands: &[Operand<'py>],
    out: &Bound<'py, PyAny>,
    device: Option<Device>,
    thread: &ThreadState,
) -> PyResult<()> {
    let py = out.py();
    write_to(out, Reading::input(device).sharing(thread), |target| {
        let all = operands.iter().chain([target]);
        let stream = allocation::with_temporaries(all.clone(), choose_stream(py, all, device)?);
        let reads = operands.iter().filter_map(|operand| operand.used(false));
        let (uses, target) = (reads.chain(target.used(true)), target.array());
        sharing::run(py, &stream, uses, || plan.run(&stream, target))
    })
}

/// Has `write` fill the `out=` argument. `reading` is how the call's inputs are read.
pub fn write_to<'py>(
    out: &Bound<'py, PyAny>,
    reading: Reading<'_>,
    write: impl FnOnce(&Operand<'py>) -> PyResult<()>,
) -> PyResult<()> {
    let kind = Kind::of(out)?;
    let reading = Reading { purpose: Purpose::Output, ..reading };
    let in_numpy =
        if matches!(kind, Kind::NumPy) { out.cast::<PyUntypedArray>().ok() } else { None };
    if in_numpy.is_none() && !matches!(kind, Kind::Ours(_) | Kind::Foreign(_)) {
        return Err(PyTypeError::new_err(format!(
            "`out` must be an array, not {}",
            type_name(out)
        )));
    }
    let target = reading.read_as(kind, out, "out")?;
    let Some(swapped) = in_numpy.filter(|array| numpy_arrays::is_swapped(array)) else {
        return write(&target);
    };
    // The result is made in the native byte order, and NumPy swaps it into place.
    numpy_arrays::check_swapped_output(swapped, target.array().dtype(), "out")?;
    let (native, view) =
        numpy_arrays::empty(out.py(), target.array().shape(), target.array().dtype())?;
    write(&Operand { value: Value::Array(view.into()), ..target })?;
    out.set_item(out.py().Ellipsis(), native)
}
