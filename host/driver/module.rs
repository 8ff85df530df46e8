//! Loads PTX, and launches its kernels.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use cust::module::Module;
use ferrokern_abi::Dim3;

use super::loader::{self, Handle};
use super::{Gpu, RawStream, check, from_cust};
use crate::{Error, Result};

/// A loaded kernel.
#[derive(Clone, Copy)]
pub struct Function(usize);

impl Gpu {
    /// Loads a kernel for good, and lets it use `shared_bytes` of dynamic shared memory.
    pub fn load(&self, ptx: &str, symbol: &str, shared_bytes: u32) -> Result<Function> {
        const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
        let _entered = self.enter()?;
        let doing = format!("loading the kernel `{symbol}`");
        let ptx = CString::new(ptx)
            .map_err(|_| Error::Invalid(format!("{doing}: its PTX holds a NUL")))?;
        let module = from_cust(&doing, Module::from_ptx_cstr(&ptx, &[]));
        let module = Box::leak(Box::new(module.map_err(|error| explain(error, &ptx))?));
        let function = from_cust(&doing, module.get_function(symbol))?.to_raw().cast();
        // SAFETY: the function's module is never unloaded.
        let status = unsafe {
            loader::cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_BYTES, shared_bytes as i32)
        };
        check(&doing, status).map(|()| Function(function as usize))
    }
}

/// Adds both versions and the driver's log to a failed load. cust cannot ask for the log, so this
/// loads the PTX once more.
fn explain(error: Error, ptx: &CStr) -> Error {
    const ERROR_LOG: i32 = 5;
    const ERROR_LOG_BYTES: i32 = 6;
    let Error::Cuda { code, mut message } = error else { return error };
    let text = ptx.to_string_lossy();
    if let Some(needed) = text.lines().find_map(|line| line.strip_prefix(".version ")) {
        let driver = super::version().unwrap_or_default();
        message += &format!(". The PTX has version {needed}, and the driver is for CUDA {driver}");
    }
    let (mut log, mut module) = (vec![0u8; 16 << 10], null_mut());
    let mut options = [ERROR_LOG, ERROR_LOG_BYTES];
    let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as Handle];
    // SAFETY: each option has its value, and the log stays terminated.
    unsafe {
        let image = ptx.as_ptr() as Handle;
        if loader::cuModuleLoadDataEx(
            &mut module,
            image,
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        ) == 0
        {
            loader::cuModuleUnload(module);
        }
    }
    if let Some(log) = CStr::from_bytes_until_nul(&log).ok().filter(|log| !log.is_empty()) {
        message += &format!(". The driver's log:\n{}", log.to_string_lossy());
    }
    Error::Cuda { code, message }
}

impl Function {
    /// Queues the kernel. The driver copies the parameters before this returns.
    ///
    /// # Safety
    /// `parameters` must point at what the kernel expects, and the memory that it uses must stay
    /// valid until it has run.
    pub unsafe fn launch(
        self,
        stream: RawStream,
        grid: Dim3,
        block: Dim3,
        shared_bytes: u32,
        parameters: &[*const u8],
    ) -> Result<()> {
        let (function, parameters) = (self.0 as Handle, parameters.as_ptr());
        // SAFETY: the caller's promise.
        let status = stream.call(|stream| unsafe {
            let (Dim3 { x, y, z }, Dim3 { x: width, y: height, z: depth }) = (grid, block);
            loader::cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared_bytes,
                stream,
                parameters,
                null_mut(),
            )
        })?;
        check("launching a kernel", status)
    }
}
