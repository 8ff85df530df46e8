//! Shares memory with other CUDA libraries, such as cust, cudarc and cuFFT.

use std::any::Any;
use std::iter::once;
use std::marker::PhantomData;

use ferrokern_std::Item;

use super::access::{Access, Writable};
use super::array::Array;
use super::{between_replays, item};
use crate::base::{Error, Result};
use crate::runtime::{DynArray, ForeignMemory, Stream, memory, ordered};

/// The address of an array, for work that another library queues on one stream.
///
/// That work runs after all earlier work on the array, on whichever stream that was. Keep the
/// `DevicePtr` until the work is queued, and then drop it. Later work on the array, and any reuse of
/// its memory, then comes after the other library's work. The host waits for none of this.
///
/// ```
/// # unsafe fn their_copy(from: u64, to: u64, len: usize, _stream: usize) {
/// #     unsafe { (to as *mut f32).copy_from(from as *const f32, len) }
/// # }
/// # let stream = ferrokern::Device::cpu()?.default_stream();
/// let x = ferrokern::Array::full(&stream, &[3], 1.5f32)?;
/// let mut y = ferrokern::Array::<f32>::empty(&stream, &[3])?;
/// {
///     let from = x.device_ptr(&stream)?;
///     let to = y.device_ptr_mut(&stream)?;
///     // SAFETY: both arrays are contiguous, and have three elements.
///     unsafe { their_copy(from.address(), to.address(), 3, stream.handle()) };
/// }
/// assert_eq!(y.to_vec(&stream)?, [1.5; 3]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
///
/// Code that uses the address must keep to these rules:
///
/// - It queues its work on that stream, while the `DevicePtr` lives. On `cpu` and `sim` the address
///   is one in host memory, and the work must be complete by the drop.
/// - It touches only the array's items, which lie as [`Array::strides`] says.
/// - It writes only through [`Array::device_ptr_mut`], and to an `Array<bool>` only 0 or 1.
/// - No [`Graph`](crate::Graph) that uses the array is replayed while the `DevicePtr` lives.
///
/// The array stays borrowed until the drop:
///
/// ```compile_fail,E0502
/// # let stream = ferrokern::Device::cpu()?.default_stream();
/// # let mut y = ferrokern::Array::<f32>::empty(&stream, &[3])?;
/// let to = y.device_ptr_mut(&stream)?;
/// y.to_vec(&stream)?;
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[must_use = "keep it until the work that uses the address is queued"]
pub struct DevicePtr<'a> {
    array: DynArray,
    stream: Stream,
    access: memory::Access,
    borrow: PhantomData<&'a ()>,
}

impl DevicePtr<'_> {
    fn new(array: &DynArray, stream: &Stream, access: memory::Access) -> Result<Self> {
        let (found, expected) = (array.device(), stream.device());
        if found != expected {
            return Err(Error::DeviceMismatch { name: "array", found, expected });
        }
        if stream.is_recording() {
            return Err(Error::Invalid(
                "a graph cannot record another library's work; take the device pointer outside `capture`"
                    .into(),
            ));
        }
        between_replays(|| ordered(stream, once((array.storage(), access)), || Ok(())))?;
        Ok(Self { array: array.clone(), stream: stream.clone(), access, borrow: PhantomData })
    }

    /// The `CUdeviceptr` of the first item. That of an array without items may be null.
    pub fn address(&self) -> u64 {
        self.array.address() as u64
    }
}

impl Drop for DevicePtr<'_> {
    /// A wait for the stream may have marked the use that `new` noted as complete, before the other
    /// library queued its work. So the use is noted again.
    fn drop(&mut self) {
        if self.stream.raw().is_some() {
            // This fails only if the driver cannot record an event, and then the next call fails too.
            let _ = self.array.storage().record(&self.stream.position(), self.access);
        }
    }
}

impl std::fmt::Debug for DevicePtr<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DevicePtr({:#x} on {:?})", self.address(), self.stream)
    }
}

impl<T: Item, A: Access> Array<T, A> {
    /// The address of the items, for another library to read on `stream`.
    pub fn device_ptr(&self, stream: &Stream) -> Result<DevicePtr<'_>> {
        DevicePtr::new(&self.untyped, stream, memory::Access::Read)
    }
}

impl<T: Item, A: Writable> Array<T, A> {
    /// The address of the items, for another library to read and write on `stream`.
    pub fn device_ptr_mut(&mut self, stream: &Stream) -> Result<DevicePtr<'_>> {
        DevicePtr::new(&self.untyped, stream, memory::Access::Write)
    }
}

impl<T: Item> Array<T> {
    /// Wraps row-major items that another library has allocated, and uses on `stream`.
    ///
    /// Each use of the array, on any stream, runs after all that `stream` has queued before, and before
    /// all that it queues later. `owner` is what keeps the memory alive, such as the other library's
    /// buffer or an `Arc` of it. It is dropped once the array and every graph that uses it are gone
    /// and their work is complete. That can be in a later call on any thread, and is no later than the
    /// next [`Device::synchronize`](crate::Device::synchronize).
    ///
    /// # Safety
    /// - `address` must be the `CUdeviceptr` of as many initialised items as `shape` has, in the primary
    ///   context of the stream's device, or in host memory for `cpu` and `sim`. A `bool` must be 0 or 1.
    /// - The memory must stay valid until `owner` is dropped. It must be writable, unless the array is
    ///   never written.
    /// - Until then, other code must use it only in work on `stream`, or after a wait for `stream`, and
    ///   never while a call on another thread uses the array. That includes another array over the
    ///   same memory. Reads may overlap each other.
    pub unsafe fn borrowed(
        stream: &Stream,
        address: u64,
        shape: &[usize],
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        let (dtype, layout) = (item::dtype::<T>(), item::contiguous::<T>(shape)?);
        let (device, stream) = (stream.device(), Some(stream.without_allocator()));
        let memory = ForeignMemory::Device { device, stream, defer_drop: true };
        // SAFETY: the caller guarantees that these items are valid on the device while `owner` lives.
        unsafe {
            DynArray::borrowed(address as usize, dtype, layout, true, memory, Box::new(owner))
        }
        .map(Self::wrap)
    }
}
