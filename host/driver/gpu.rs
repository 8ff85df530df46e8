//! A GPU, its primary context, and its memory.

use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard};

use cust::context::Context;
use cust::device::{Device, DeviceAttribute};
use cust::memory::DevicePointer;
use ferrokern_abi::Arch;

use super::loader::{self, Handle};
use super::{OUT_OF_MEMORY, check, check_not_forked, from_cust};
use crate::base::fork::lock;
use crate::base::{Error, Result};

/// The built-in kernels are compiled for this architecture.
const OLDEST_ARCH: Arch = Arch::SM_75;

/// An open GPU. It lives as long as the process, because releasing the last reference to the
/// primary context would destroy that context.
pub struct Gpu {
    /// The primary context, which PyTorch, CuPy and JAX use too.
    context: Context,
    pub name: String,
    pub arch: Arch,
    pub multiprocessors: u32,
    /// The most threads that one multiprocessor can hold.
    pub multiprocessor_threads: u32,
    /// The most shared memory that a block can have.
    pub max_shared_bytes: u32,
    /// The size of the L2 cache.
    pub l2_bytes: u32,
    loading: Mutex<()>,
}

/// Restores the context that was current on the thread before.
pub(super) struct ContextGuard(Option<Handle>);

impl Drop for ContextGuard {
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            // SAFETY: `previous` was current on this thread when the guard was created, or is null.
            unsafe { loader::cuCtxSetCurrent(previous) };
        }
    }
}

/// Serialises the loading of modules. It also relaxes the thread's stream capture mode, so that the
/// thread may make calls that a capture by any library, on any thread, would otherwise forbid.
pub struct LoadingGuard<'a> {
    _lock: MutexGuard<'a, ()>,
    capture_mode: i32,
}

impl LoadingGuard<'_> {
    fn exchange_capture_mode(&mut self) {
        // SAFETY: the driver reads and writes only `capture_mode`. If the call fails, it fails
        // again on drop, so the mode stays as it was.
        unsafe { loader::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode) };
    }
}

impl Drop for LoadingGuard<'_> {
    fn drop(&mut self) {
        self.exchange_capture_mode();
    }
}

fn current_context() -> Result<Handle> {
    let mut context = null_mut();
    // SAFETY: the driver writes only to the local `context`.
    check("asking for the current context", unsafe { loader::cuCtxGetCurrent(&mut context) })?;
    Ok(context)
}

fn attribute(device: Device, attribute: DeviceAttribute) -> Result<u32> {
    from_cust("asking about the GPU", device.get_attribute(attribute)).map(|value| value as u32)
}

/// cust does not know this attribute.
fn max_shared_bytes(device: Device) -> Result<u32> {
    const MAX_SHARED_BYTES_OPT_IN: i32 = 97;
    let mut bytes = 0;
    // SAFETY: cust has found this device, and the driver writes only to the local `bytes`.
    let status = unsafe {
        loader::cuDeviceGetAttribute(&mut bytes, MAX_SHARED_BYTES_OPT_IN, device.as_raw())
    };
    check("asking about the GPU", status).map(|()| bytes as u32)
}

impl Gpu {
    /// Finds the GPU and its architecture, without creating a context.
    pub fn probe(ordinal: u32) -> Result<(Device, Arch)> {
        let count = super::gpu_count()?;
        if ordinal >= count {
            let why = format!("cuda:{ordinal} is not available: this machine has {count} GPU(s)");
            return Err(Error::Unavailable(why));
        }
        let device = from_cust("finding the GPU", Device::get_device(ordinal))?;
        let major = attribute(device, DeviceAttribute::ComputeCapabilityMajor)?;
        let minor = attribute(device, DeviceAttribute::ComputeCapabilityMinor)?;
        let arch = Arch::new(10 * major + minor);
        if arch < OLDEST_ARCH {
            return Err(Error::Unavailable(format!(
                "cuda:{ordinal} is not available: it is {arch}, and ferrokern needs {OLDEST_ARCH} or later"
            )));
        }
        Ok((device, arch))
    }

    pub fn open(ordinal: u32) -> Result<&'static Self> {
        let (device, arch) = Self::probe(ordinal)?;
        let name = from_cust("asking for the GPU's name", device.name())?;
        let multiprocessors = attribute(device, DeviceAttribute::MultiprocessorCount)?;
        let multiprocessor_threads =
            attribute(device, DeviceAttribute::MaxThreadsPerMultiprocessor)?;
        let l2_bytes = attribute(device, DeviceAttribute::L2CacheSize)?;
        // cust makes the new context current, which would move PyTorch to this GPU.
        let _restore = ContextGuard(Some(current_context()?));
        let context = from_cust("creating the GPU's context", Context::new(device))?;
        let max_shared_bytes = max_shared_bytes(device)?;
        let loading = Mutex::new(());
        Ok(Box::leak(Box::new(Self {
            context,
            name,
            arch,
            multiprocessors,
            multiprocessor_threads,
            max_shared_bytes,
            l2_bytes,
            loading,
        })))
    }

    /// Hold the guard while loading a module, so that threads that need the same one compile it
    /// only once.
    pub fn lock_for_loading(&self) -> Result<LoadingGuard<'_>> {
        const RELAXED: i32 = 2;
        // A forked child may have inherited it locked.
        check_not_forked()?;
        let mut guard = LoadingGuard { _lock: lock(&self.loading), capture_mode: RELAXED };
        guard.exchange_capture_mode();
        Ok(guard)
    }

    /// Makes the context current until the result is dropped. Every driver call needs this.
    pub(super) fn enter(&self) -> Result<ContextGuard> {
        check_not_forked()?;
        let previous = current_context()?;
        let ours = self.context.as_raw().cast();
        if previous == ours {
            return Ok(ContextGuard(None));
        }
        // SAFETY: `self` retains the context, and is never dropped.
        check("entering the GPU's context", unsafe { loader::cuCtxSetCurrent(ours) })?;
        Ok(ContextGuard(Some(previous)))
    }

    /// Raises the stack size of every GPU thread to at least `bytes`, and returns the size that is
    /// then in force. The driver reserves that much for each thread that can be resident.
    pub fn reserve_stack(&self, bytes: usize) -> Result<usize> {
        const STACK_SIZE: i32 = 0;
        let _context = self.enter()?;
        let mut current = 0;
        // SAFETY: the context is current, and the driver writes only to the local `current`.
        check("asking about the stack", unsafe {
            loader::cuCtxGetLimit(&mut current, STACK_SIZE)
        })?;
        if current >= bytes {
            return Ok(current);
        }
        // SAFETY: the call takes no pointer, and `enter` has made the context current.
        check("reserving stacks", unsafe { loader::cuCtxSetLimit(STACK_SIZE, bytes) })?;
        Ok(bytes)
    }

    /// Waits for all work on the GPU, from every library.
    pub fn synchronize(&self) -> Result<()> {
        let _context = self.enter()?;
        // SAFETY: the call takes no pointer, and `enter` has made the context current.
        check("waiting for the GPU", unsafe { loader::cuCtxSynchronize() })
    }

    /// The address of `bytes` new bytes, or `None` if there is no room. `bytes` is not zero.
    pub fn allocate(&self, bytes: usize) -> Result<Option<usize>> {
        let _context = self.enter()?;
        // SAFETY: the new memory is uninitialised, but the host never reads it through this
        // pointer.
        match from_cust("allocating", unsafe { cust::memory::cuda_malloc::<u8>(bytes) }) {
            Ok(pointer) => Ok(Some(pointer.as_raw() as usize)),
            Err(Error::Cuda { code: OUT_OF_MEMORY, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Frees device memory. The driver waits for the GPU first.
    ///
    /// # Safety
    /// `address` must come from [`allocate`](Self::allocate), and no work may still use it.
    pub unsafe fn free(&self, address: usize) -> Result<()> {
        let _context = self.enter()?;
        let pointer = DevicePointer::<u8>::from_raw(address as u64);
        // SAFETY: the caller guarantees that `allocate` returned the address, and that it is idle.
        from_cust("freeing", unsafe { cust::memory::cuda_free(pointer) })
    }

    /// The address of `bytes` of pinned host memory, which is never freed.
    pub fn pin(&self, bytes: usize) -> Result<usize> {
        let _context = self.enter()?;
        let mut address = null_mut();
        // SAFETY: the context is current, and the driver writes only to the local `address`.
        check("pinning memory", unsafe { loader::cuMemHostAlloc(&mut address, bytes, 0) })?;
        Ok(address as usize)
    }

    /// Whether this host address is in pinned memory. The driver has no attributes for pageable
    /// memory, so the query fails for that.
    pub fn is_pinned(&self, address: usize) -> bool {
        const MEMORY_TYPE: i32 = 2;
        let _context = self.enter();
        let mut kind = 0u32;
        // SAFETY: the driver writes this attribute as one 32-bit number, and `kind` is one.
        unsafe {
            loader::cuPointerGetAttribute((&raw mut kind).cast(), MEMORY_TYPE, address as u64) == 0
        }
    }

    /// The free and the total bytes of the whole GPU.
    pub fn memory(&self) -> Result<(usize, usize)> {
        let _context = self.enter()?;
        from_cust("asking about memory", cust::memory::mem_get_info())
    }
}
