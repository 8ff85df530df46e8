//! Views another library's array, through DLPack or the CUDA array interface.

use ferrokern::untyped::{DynArray, ForeignMemory};
use ferrokern::{DeviceKind, Stream};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::libraries::{Foreign, Library, Purpose};
use crate::sharing::Watched;
use crate::{cuda_array_interface, dlpack, intern, recording};

impl<'py> Library<'py> {
    /// A view of `object`. With `as_host`, CPU memory may be copied to any device.
    pub fn borrow(
        &self,
        object: &Bound<'py, PyAny>,
        name: &str,
        purpose: Purpose,
        as_host: bool,
    ) -> PyResult<DynArray> {
        let py = object.py();
        let object = self
            .0
            .call_method1(intern!(py, "checked"), (object, name, purpose != Purpose::Input))?;
        let has_streams = self.has_current_stream();
        let use_dlpack = self.flag(intern!(py, "speaks_dlpack"))?;
        let foreign = match use_dlpack {
            true => dlpack::import(self, &object, name, has_streams)?,
            false => cuda_array_interface::import(&object, name)?,
        };
        let Foreign { address, dtype, layout, writable, device, stream, mut owner } = foreign;
        let memory = match device.kind() {
            DeviceKind::Cuda(ordinal) if has_streams => {
                let arguments = (&object, ordinal, purpose == Purpose::Result);
                let current = self.0.call_method1(intern!(py, "current_stream"), arguments)?;
                let (handle, keeper, is_guarded): (usize, Py<PyAny>, bool) = current.extract()?;
                if !is_guarded {
                    // This is dropped later, in a batch and without the GIL. A DLPack deleter would
                    // take the GIL each time, where PyO3 only notes the reference.
                    owner = Box::new(object.clone().unbind());
                }
                // SAFETY: the library's stream on this device, which `keeper` keeps alive.
                let stream = Some(unsafe { Stream::borrowed(device, handle, keeper) });
                ForeignMemory::Device {
                    device,
                    stream,
                    defer_drop: !is_guarded || purpose == Purpose::View,
                }
            }
            DeviceKind::Cpu if as_host => ForeignMemory::Host,
            _ => ForeignMemory::Device { device, stream, defer_drop: true },
        };
        let writable = writable && self.flag(intern!(py, "is_mutable"))?;
        let outlives_call = purpose == Purpose::View || recording::is_recording();
        let watch = match outlives_call {
            true => Some(self.0.call_method1(intern!(py, "watch"), (&object,))?),
            false => None,
        };
        // SAFETY: the protocol promises the memory for as long as `owner` lives. PyTorch can move
        // it all the same, so `sharing::run` checks for that before each later use.
        let array = unsafe {
            match watch.filter(|functions| !functions.is_none()) {
                Some(functions) => {
                    let owner = Watched::new(&object, &functions, owner)?;
                    DynArray::borrowed(address, dtype, layout, writable, memory, owner)
                }
                None => DynArray::borrowed(address, dtype, layout, writable, memory, owner),
            }
        };
        let array = array.or_raise()?;
        if outlives_call {
            array.mark_shared();
        }
        Ok(array)
    }
}
