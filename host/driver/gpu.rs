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

/// It lives as long as the process: releasing the last hold on a context would destroy it.
pub struct Gpu {
    /// The primary context, which PyTorch, CuPy and JAX use too.
    context: Context,
    pub name: String,
    pub arch: Arch,
    pub multiprocessors: u32,
    /// The most shared memory that a block can have.
    pub max_shared_bytes: u32,
    loading: Mutex<()>,
}

/// Puts back the context that the thread had before.
pub(super) struct Entered(Option<Handle>);

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(previous) = self.0 {
            // SAFETY: it was current on this thread a moment ago, or is null.
            unsafe { loader::cuCtxSetCurrent(previous) };
        }
    }
}

/// The right to load a module. Meanwhile the thread may make calls that a stream capture, by any
/// library and on any thread, would otherwise forbid.
pub struct Turn<'a> {
    _lock: MutexGuard<'a, ()>,
    capture_mode: i32,
}

impl Turn<'_> {
    fn exchange_capture_mode(&mut self) {
        // SAFETY: reads and writes one number. If it fails, it does so both times.
        unsafe { loader::cuThreadExchangeStreamCaptureMode(&mut self.capture_mode) };
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.exchange_capture_mode();
    }
}

fn current_context() -> Result<Handle> {
    let mut context = null_mut();
    // SAFETY: writes one handle.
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
    // SAFETY: writes one number.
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
        // cust makes the new context current, which would move PyTorch to this GPU.
        let _restore = Entered(Some(current_context()?));
        let context = from_cust("creating the GPU's context", Context::new(device))?;
        let (max_shared_bytes, loading) = (max_shared_bytes(device)?, Mutex::new(()));
        Ok(Box::leak(Box::new(Self {
            context,
            name,
            arch,
            multiprocessors,
            max_shared_bytes,
            loading,
        })))
    }

    /// Held while a module is loaded, so that threads that need the same one compile it only once.
    pub fn lock_for_loading(&self) -> Result<Turn<'_>> {
        const RELAXED: i32 = 2;
        // A forked child may have inherited it locked.
        check_not_forked()?;
        let mut turn = Turn { _lock: lock(&self.loading), capture_mode: RELAXED };
        turn.exchange_capture_mode();
        Ok(turn)
    }

    /// Makes the context current until the result is dropped. Every driver call needs this.
    pub(super) fn enter(&self) -> Result<Entered> {
        check_not_forked()?;
        let (previous, ours) = (current_context()?, self.context.as_raw().cast());
        if previous == ours {
            return Ok(Entered(None));
        }
        // SAFETY: the context is never released.
        check("entering the GPU's context", unsafe { loader::cuCtxSetCurrent(ours) })?;
        Ok(Entered(Some(previous)))
    }

    /// Gives every thread at least this much stack from now on, and returns how much it has. It
    /// takes memory for all the threads that the GPU can hold.
    pub fn reserve_stack(&self, bytes: usize) -> Result<usize> {
        const STACK_SIZE: i32 = 0;
        let (_entered, mut current) = (self.enter()?, 0);
        // SAFETY: writes one number.
        check("asking about the stack", unsafe {
            loader::cuCtxGetLimit(&mut current, STACK_SIZE)
        })?;
        if current >= bytes {
            return Ok(current);
        }
        // SAFETY: the context is current.
        check("reserving stacks", unsafe { loader::cuCtxSetLimit(STACK_SIZE, bytes) })?;
        Ok(bytes)
    }

    /// Waits for all work on the GPU, from every library.
    pub fn synchronize(&self) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: the context is current.
        check("waiting for the GPU", unsafe { loader::cuCtxSynchronize() })
    }

    /// The address of `bytes` new bytes, or `None` if there is no room. `bytes` is not zero.
    pub fn allocate(&self, bytes: usize) -> Result<Option<usize>> {
        let _entered = self.enter()?;
        // SAFETY: the memory is handled as raw bytes.
        match from_cust("allocating", unsafe { cust::memory::cuda_malloc::<u8>(bytes) }) {
            Ok(pointer) => Ok(Some(pointer.as_raw() as usize)),
            Err(Error::Cuda { code: OUT_OF_MEMORY, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// # Safety
    /// `address` must come from [`allocate`](Self::allocate), and no work may still use it.
    pub unsafe fn free(&self, address: usize) -> Result<()> {
        let _entered = self.enter()?;
        let pointer = DevicePointer::<u8>::from_raw(address as u64);
        // SAFETY: the caller's promise.
        from_cust("freeing", unsafe { cust::memory::cuda_free(pointer) })
    }

    /// The address of `bytes` of pinned host memory, which is never freed.
    pub fn pin(&self, bytes: usize) -> Result<usize> {
        let (_entered, mut address) = (self.enter()?, null_mut());
        // SAFETY: writes one address.
        check("pinning memory", unsafe { loader::cuMemHostAlloc(&mut address, bytes, 0) })?;
        Ok(address as usize)
    }

    /// Whether the driver knows this host address. It knows no ordinary, pageable memory.
    pub fn is_pinned(&self, address: usize) -> bool {
        const MEMORY_TYPE: i32 = 2;
        let (_entered, mut kind) = (self.enter(), 0u32);
        // SAFETY: this attribute is one 32-bit number.
        unsafe {
            loader::cuPointerGetAttribute((&raw mut kind).cast(), MEMORY_TYPE, address as u64) == 0
        }
    }

    /// The free and the total bytes of the whole GPU.
    pub fn memory(&self) -> Result<(usize, usize)> {
        let _entered = self.enter()?;
        from_cust("asking about memory", cust::memory::mem_get_info())
    }
}
