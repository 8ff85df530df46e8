//! `fk.Graph`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferrokern::untyped::Recording;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::detached;
use crate::recording::{ENTERED, Recorded, Shared, State, is_recording};
use crate::sharing::{self, Use};
use crate::stream;

/// A long replay pauses about this often, to check for Ctrl-C.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Work that is recorded once, and replayed cheaply.
///
/// Inside `with fk.Graph() as graph:`, this thread's operations and kernels are recorded, and do
/// not run. They must all be on one device, and use no NumPy arrays. `graph.replay()` then runs them
/// on the same arrays, which the graph keeps alive.
#[pyclass(module = "ferrokern", frozen)]
#[derive(Default)]
pub struct Graph(Shared);

#[pymethods]
impl Graph {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        if is_recording() {
            return Err(PyRuntimeError::new_err("this thread is already recording a graph"));
        }
        let shared = &this.get().0;
        match &mut *shared.lock() {
            state @ State::New => *state = State::Recording(Vec::new()),
            _ => {
                return Err(PyRuntimeError::new_err(
                    "a graph is recorded only once; make a new fk.Graph",
                ));
            }
        }
        ENTERED.set(Some(shared.clone()));
        Ok(this)
    }

    #[pyo3(signature = (kind, *_rest))]
    fn __exit__(&self, kind: &Bound<'_, PyAny>, _rest: &Bound<'_, PyTuple>) -> PyResult<()> {
        // The thread forgets the graph, so that it does not keep the graph's arrays alive.
        let _left = ENTERED
            .with_borrow_mut(|entered| entered.take_if(|other| Arc::ptr_eq(&other.0, &self.0.0)));
        let state = std::mem::replace(&mut *self.0.lock(), State::Failed);
        let (State::Recording(recordings), true) = (state, kind.is_none()) else { return Ok(()) };
        let finish =
            || recordings.into_iter().map(Recording::finish).collect::<Result<Vec<_>, _>>();
        let mut graphs = detached(kind.py(), finish)?;
        graphs.retain(|graph| !graph.is_empty());
        if let [first, second, ..] = &graphs[..] {
            let (first, second) = (first.device(), second.device());
            return Err(PyValueError::new_err(format!(
                "a graph runs on one device, but this one has work on {first} and on {second}"
            )));
        }
        let recorded =
            graphs.pop().map(|graph| Recorded { arrays: sharing::arrays_of(&graph), graph });
        *self.0.lock() = State::Ready(recorded.map(Arc::new));
        Ok(())
    }

    /// Queue the recorded work on the current stream, `times` times.
    #[pyo3(signature = (times=1))]
    fn replay(&self, py: Python<'_>, times: i64) -> PyResult<()> {
        let mut left = u64::try_from(times).map_err(|_| {
            PyValueError::new_err(format!("`times` must not be negative, but is {times}"))
        })?;
        let Some(recorded) = self.recorded()? else { return Ok(()) };
        let Recorded { graph, arrays } = &*recorded;
        let uses = arrays
            .iter()
            .map(|(array, is_written)| Use { is_written: *is_written, ..Use::read(array) });
        let stream = stream::current(graph.device());
        let mut batch = 1;
        while left > 0 {
            let count = left.min(batch);
            // The time decides the size of the next batch, so the last batch is not timed.
            let start = (count < left).then(Instant::now);
            sharing::run(py, &stream, uses.clone(), || graph.replay_unguarded(&stream, count))?;
            py.check_signals()?;
            let was_quick = start.is_some_and(|start| start.elapsed() < POLL_INTERVAL);
            left -= count;
            batch = if was_quick { 2 * count } else { count };
        }
        Ok(())
    }

    fn __repr__(&self) -> String {
        match &*self.0.lock() {
            State::Ready(Some(ready)) => format!("<ferrokern.Graph on {}>", ready.graph.device()),
            State::Recording(_) => "<ferrokern.Graph being recorded>".into(),
            _ => "<ferrokern.Graph with no work>".into(),
        }
    }
}

impl Graph {
    fn recorded(&self) -> PyResult<Option<Arc<Recorded>>> {
        Err(PyRuntimeError::new_err(match &*self.0.lock() {
            State::Ready(graph) => return Ok(graph.clone()),
            State::New => "the graph has not been recorded; use `with fk.Graph() as graph:` first",
            State::Recording(_) => {
                "the graph is still being recorded; replay it after its `with` block"
            }
            State::Failed => "the graph cannot be replayed, because its recording raised",
        }))
    }
}
