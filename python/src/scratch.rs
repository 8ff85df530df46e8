//! Temporary arrays from the allocator of the operands' library.

use std::any::Any;

use ferrokern::untyped::Allocator;
use ferrokern::{Error, Stream};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::errors::interruption;
use crate::intern;
use crate::libraries::{self, Library};
use crate::operand::Operand;

/// A `_libraries.Library` that allocates scratch memory, and one of its arrays to say where.
struct Lending {
    library: Py<PyAny>,
    like: Py<PyAny>,
}

// SAFETY: `Library.scratch` promises this for the library's current stream, which `beside` checks.
unsafe impl Allocator for Lending {
    fn allocate(
        &self,
        stream: &Stream,
        bytes: usize,
    ) -> ferrokern::Result<(usize, Box<dyn Any + Send + Sync>)> {
        Python::attach(|py| {
            let make =
                || self.library.call_method1(py, intern!(py, "scratch"), (&self.like, bytes));
            let made = libraries::with_room(py, stream.device(), make);
            match made.and_then(|made| made.extract::<(usize, Py<PyAny>)>(py)) {
                Ok((address, owner)) => Ok((address, Box::new(owner) as _)),
                Err(error) if error.is_instance_of::<PyMemoryError>(py) => {
                    let reason = error.value(py).to_string();
                    Err(Error::OutOfMemory { device: stream.device(), bytes, reason })
                }
                Err(error) => Err(interruption(error)),
            }
        })
    }
}

/// `stream`, with its temporary arrays from the library of an operand that is used on that stream.
pub fn beside<'a, 'py: 'a>(
    operands: impl IntoIterator<Item = &'a Operand<'py>>,
    stream: Stream,
) -> Stream {
    let can_allocate = |operand: &&Operand<'py>| {
        operand.library.as_ref().is_some_and(Library::lends_scratch)
            && operand.device() == Some(stream.device())
            && operand.array().producer_stream().is_none_or(|producer| *producer == stream)
    };
    match operands.into_iter().find(can_allocate) {
        // A graph replays on any stream, so it keeps to our own memory.
        Some(Operand { object, library: Some(library), .. }) if !stream.is_recording() => stream
            .with_allocator(Lending { library: library.unbind(), like: object.clone().unbind() }),
        _ => stream,
    }
}
