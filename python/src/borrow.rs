//! Views another library's array, through DLPack or the CUDA array interface.

use ferrokern::untyped::{DynArray, ForeignMemory};
use ferrokern::{DeviceKind, Stream};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::foreign::{Foreign, Owner};
use crate::libraries::{Library, Purpose};
use crate::sharing::Watched;
use crate::torch::{ThreadState, Torch};
use crate::{cuda_array_interface, dlpack, intern, recording};

type Object<'py> = Bound<'py, PyAny>;

impl Library {
    /// A view of `object`. With `as_host`, CPU memory may be copied to any device.
    pub fn borrow(
        &self,
        object: &Object<'_>,
        name: &str,
        purpose: Purpose,
        as_host: bool,
        thread: &ThreadState,
    ) -> PyResult<Box<DynArray>> {
        // A result comes here only if the direct calls could not allocate it.
        if let Some(torch) = self.torch.as_ref().filter(|_| purpose != Purpose::Result)
            && let Some(mut foreign) = self.import_ordinary(torch, object, name, thread)?
        {
            let is_guarded = match torch.record_stream(object, foreign.device, thread)? {
                Some(stream) => {
                    foreign.stream = Some(stream);
                    true
                }
                None => self.ask_for_stream(object, &mut foreign, purpose)?,
            };
            return self.view(object, foreign, purpose, as_host, is_guarded);
        }
        let (py, must_alias) = (object.py(), purpose != Purpose::Input);
        let object = self
            .adapter
            .bind(py)
            .call_method1(intern!(py, "checked"), (object, name, must_alias))?;
        let mut foreign = self.import(&object, name)?;
        let is_guarded = self.ask_for_stream(&object, &mut foreign, purpose)?;
        self.view(&object, foreign, purpose, as_host, is_guarded)
    }

    #[inline(always)]
    fn import(&self, object: &Object<'_>, name: &str) -> PyResult<Foreign> {
        match (self.exchange_api, self.speaks_dlpack) {
            (Some(api), _) => api.import(object, name),
            (None, true) => dlpack::import(object, name, self.has_current_stream),
            (None, false) => cuda_array_interface::import(object, name),
        }
    }

    /// The memory of a tensor that is plainly fit for use. For any other tensor this gives `None`,
    /// and the adapter's `checked` then accepts it or says what is wrong with it.
    #[inline(always)]
    fn import_ordinary(
        &self,
        torch: &Torch,
        tensor: &Object<'_>,
        name: &str,
        thread: &ThreadState,
    ) -> PyResult<Option<Foreign>> {
        if !torch.may_export(tensor, thread)? {
            return Ok(None);
        }
        let Ok(foreign) = self.import(tensor, name) else { return Ok(None) };
        let is_ordinary = torch.has_memory(tensor, foreign.address, foreign.dtype)?
            && !torch.is_conjugated(tensor, foreign.dtype)?;
        Ok(is_ordinary.then_some(foreign))
    }

    /// Sets the stream of `foreign` to the library's current one, if it has one on that device.
    /// Returns whether the library itself guards the memory from reuse until our work is done.
    fn ask_for_stream(
        &self,
        object: &Object<'_>,
        foreign: &mut Foreign,
        purpose: Purpose,
    ) -> PyResult<bool> {
        let (DeviceKind::Cuda(ordinal), true) = (foreign.device.kind(), self.has_current_stream)
        else {
            return Ok(false);
        };
        let (py, arguments) = (object.py(), (object, ordinal, purpose == Purpose::Result));
        let current =
            self.adapter.bind(py).call_method1(intern!(py, "current_stream"), arguments)?;
        let (handle, keeper, is_guarded): (usize, Py<PyAny>, bool) = current.extract()?;
        // SAFETY: it is the library's current stream on this device, which `keeper` keeps alive.
        foreign.stream = Some(unsafe { Stream::borrowed(foreign.device, handle, keeper) });
        if !is_guarded {
            // The owner is dropped later, in a batch and without the GIL. A DLPack deleter would
            // take the GIL each time, where PyO3 only notes the reference.
            foreign.owner = Box::new(object.clone().unbind());
        }
        Ok(is_guarded)
    }

    /// An array over `foreign`, which is the memory of `object`. Unless the library guards that
    /// memory, the array keeps it until the work on it is done.
    #[inline(always)]
    pub fn view(
        &self,
        object: &Object<'_>,
        foreign: Foreign,
        purpose: Purpose,
        as_host: bool,
        is_guarded: bool,
    ) -> PyResult<Box<DynArray>> {
        let Foreign { address, dtype, layout, writable, device, stream, owner } = foreign;
        let defer_drop = !is_guarded || purpose == Purpose::View;
        let memory = match device.kind() {
            DeviceKind::Cpu if as_host => ForeignMemory::Host,
            _ => ForeignMemory::Device { device, stream, defer_drop },
        };
        let writable = writable && self.is_mutable;
        let outlives_call = purpose == Purpose::View || recording::is_recording();
        let owner = if outlives_call { self.watched(object, owner)? } else { owner };
        // SAFETY: the library keeps the memory valid for as long as `owner` lives. PyTorch can move
        // it all the same, so `sharing::run` checks for that before each later use.
        let array = unsafe { DynArray::borrowed(address, dtype, layout, writable, memory, owner) };
        let array = Box::new(array.or_raise()?);
        if outlives_call {
            array.mark_shared();
        }
        Ok(array)
    }

    /// `owner`, in a [`Watched`] if the library can move the memory of `object`.
    fn watched(&self, object: &Object<'_>, owner: Owner) -> PyResult<Owner> {
        let py = object.py();
        let functions = self.adapter.bind(py).call_method1(intern!(py, "watch"), (object,))?;
        if functions.is_none() {
            return Ok(owner);
        }
        Ok(Box::new(Watched::new(object, &functions, owner)?))
    }
}
