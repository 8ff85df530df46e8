//! Work on memory that another library uses too.
//!
//! That library goes on using the memory between our calls: it may move it, work on it on its
//! current stream, or count on its contents for a gradient. So all work on existing arrays goes
//! through [`run`].

use std::collections::HashMap;

use ferrokern::untyped::{DType, DynArray};
use ferrokern::{Error, Stream};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{OrRaise, detached};
use crate::foreign::Owner;
use crate::printing;
use crate::side_streams::{self, Current};
use crate::stream;
use crate::torch::Torch;

type Object<'py> = Bound<'py, PyAny>;

/// Keeps a tensor's memory for a view or a graph, which use it after the call that borrowed it. It
/// can tell whether PyTorch has moved that memory since, by the functions that `Library.watch` in
/// `_libraries.py` gives.
pub struct Watched {
    _memory: Owner,
    /// Which Python object the tensor is. `note_write` keeps it alive.
    identity: usize,
    /// The address and the size of its storage when it was borrowed.
    extent: (usize, usize),
    address: Py<PyAny>,
    size: Py<PyAny>,
    note_write: Py<PyAny>,
}

impl Watched {
    pub fn new(tensor: &Object<'_>, functions: &Object<'_>, memory: Owner) -> PyResult<Self> {
        let (address, size, note_write) = functions.extract()?;
        let identity = tensor.as_ptr().addr();
        let watched = Self { _memory: memory, identity, extent: (0, 0), address, size, note_write };
        Ok(Self { extent: watched.current_extent(tensor.py())?, ..watched })
    }

    fn current_extent(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        Ok((self.address.bind(py).call0()?.extract()?, self.size.bind(py).call0()?.extract()?))
    }

    fn check(&self, py: Python<'_>) -> PyResult<()> {
        let (address, size) = self.current_extent(py)?;
        if address == self.extent.0 && size >= self.extent.1 {
            return Ok(());
        }
        Err(PyValueError::new_err(
            "a tensor was resized or moved after this view or graph was made of it, and its old \
             memory is gone; call fk.asarray on the tensor again, or record the graph again",
        ))
    }
}

/// What some work does with one array.
#[derive(Clone, Copy)]
pub struct Use<'a, 'py> {
    pub array: &'a DynArray,
    pub is_written: bool,
    /// The PyTorch tensor that it was borrowed from for this call, which must be told of a write.
    pub tensor: Option<(&'a Torch, &'a Object<'py>)>,
}

impl<'a> Use<'a, '_> {
    pub fn read(array: &'a DynArray) -> Self {
        Self { array, is_written: false, tensor: None }
    }

    pub fn write(array: &'a DynArray) -> Self {
        Self { array, is_written: true, tensor: None }
    }

    fn note_write(self, py: Python<'_>) -> PyResult<()> {
        match (self.tensor, self.array.owner::<Watched>()) {
            (Some((torch, tensor)), _) => torch.note_write(tensor),
            (None, Some(watched)) => watched.note_write.bind(py).call0().map(drop),
            (None, None) => Ok(()),
        }
    }
}

/// Fails if the array is a view of a tensor whose memory is gone.
pub fn check(py: Python<'_>, array: &DynArray) -> PyResult<()> {
    array.owner::<Watched>().map_or(Ok(()), |watched| watched.check(py))
}

/// Has `work` queue its operations on `stream`, without the GIL. `uses` are the arrays that it
/// reads and writes, apart from new ones.
pub fn run<'a, 'py: 'a, T: Send>(
    py: Python<'py>,
    stream: &Stream,
    uses: impl IntoIterator<Item = Use<'a, 'py>, IntoIter: Clone>,
    work: impl FnOnce() -> ferrokern::Result<T> + Send,
) -> PyResult<T> {
    let uses = uses.into_iter();
    let shared = || uses.clone().map(|each| each.array).filter(|array| array.is_shared());
    let mut others = Vec::new();
    if shared().next().is_some() {
        let mut last = std::ptr::null();
        for watched in shared().filter_map(DynArray::owner::<Watched>) {
            if std::mem::replace(&mut last, watched) != watched {
                watched.check(py)?;
            }
        }
        if !stream.is_recording() {
            for Current { stream: other, .. } in current_streams(py, stream)? {
                if other != *stream && !shared().all(|array| array.is_ordered_with(&other)) {
                    others.push(other);
                }
            }
        }
    }
    let outcome = py.detach(|| stream.ordered_with(&others, work));
    // Work that ends in one of these errors may have written part of its result.
    let has_run = matches!(outcome, Ok(_) | Err(Error::KernelPanic(_) | Error::Interrupted));
    let outcome = outcome.or_raise();
    if has_run && !stream.is_recording() {
        uses.filter(|each| each.is_written).try_for_each(|each| each.note_write(py))?;
    }
    printing::write_after(py, outcome)
}

/// A row-major copy of `array` as `dtype`, on the device of `stream`.
pub fn copy(py: Python<'_>, stream: &Stream, array: &DynArray, dtype: DType) -> PyResult<DynArray> {
    // From another device it goes through the host, on that device's default stream.
    let is_here = array.device() == stream.device();
    let reader = if is_here { stream.clone() } else { array.device().default_stream() };
    run(py, &reader, [Use::read(array)], || array.copy_to(stream, dtype))
}

/// The current streams of PyTorch and CuPy on the device of `ours`. The default stream counts only if
/// neither library is on another, and `ours` is not the default one itself.
fn current_streams(py: Python<'_>, ours: &Stream) -> PyResult<Vec<Current>> {
    let device = ours.device();
    Ok(match side_streams::on(py, device)? {
        Some(found) if found.is_empty() && ours.handle() != 0 => {
            vec![Current { stream: device.default_stream(), is_kept: true }]
        }
        found => found.unwrap_or_default(),
    })
}

/// Prepares `array` for a consumer that uses it on the stream `consumer`. Without one, this waits
/// for our work on the array.
pub fn export(py: Python<'_>, array: &DynArray, consumer: Option<&Stream>) -> PyResult<()> {
    check(py, array)?;
    let default = array.device().default_stream();
    let theirs = current_streams(py, consumer.unwrap_or(&default))?;
    // An exchange protocol does not keep the consumer's stream alive, so it can be remembered only
    // if it is one that we can keep alive ourselves.
    let mut kept = theirs.iter().filter(|each| each.is_kept).map(|each| each.stream.clone());
    let Some(consumer) = consumer else {
        let likely = kept.next().unwrap_or(default);
        return detached(py, || array.export(None).and_then(|()| array.set_consumer(&likely)));
    };
    let ours = std::iter::once_with(|| stream::current(consumer.device()));
    let remembered = [default].into_iter().chain(kept).chain(ours).find(|each| each == consumer);
    let others = theirs.into_iter().map(|each| each.stream);
    let others: Vec<_> = others.filter(|other| array.is_shared() && other != consumer).collect();
    detached(py, || {
        consumer.ordered_with(&others, || array.export(Some(consumer)))?;
        remembered.map_or(Ok(()), |stream| array.set_consumer(&stream))
    })
}

/// The arrays of a graph, and whether it writes each. A tensor that many of its steps have borrowed
/// is listed once, so that a replay checks it once.
pub fn arrays_of(graph: &ferrokern::Graph) -> Vec<(DynArray, bool)> {
    let mut arrays: Vec<(DynArray, bool)> = Vec::new();
    let mut positions = HashMap::new();
    for (array, is_written) in graph.arrays() {
        let tensor = array.owner::<Watched>().map(|watched| (watched.identity, watched.extent));
        let next = arrays.len();
        match tensor.map_or(next, |tensor| *positions.entry(tensor).or_insert(next)) {
            position if position < next => arrays[position].1 |= is_written,
            _ => arrays.push((array.clone(), is_written)),
        }
    }
    arrays
}
