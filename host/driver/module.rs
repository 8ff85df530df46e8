//! Loads PTX, and launches its kernels.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use cust::module::{Module, ModuleJitOption};
use ferrokern_abi::Dim3;

use super::loader::{self, Handle};
use super::{Gpu, RawStream, check, from_cust};
use crate::base::{Error, Result};

/// A loaded kernel.
#[derive(Clone, Copy)]
pub struct Function(usize);

/// The resources that a kernel uses on a GPU, as the driver has compiled it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// The registers of each thread.
    pub registers: u32,
    /// The local memory of each thread: its arrays, its spills and the frames of its calls.
    pub local_bytes: u32,
    /// The static shared memory of each block, without the dynamic `shared_bytes` of a launch.
    pub shared_bytes: u32,
    /// The most threads that a block can have.
    pub max_threads: u32,
}

/// How full a kernel's blocks can make one multiprocessor.
#[derive(Clone, Copy, Debug)]
pub struct Occupancy {
    /// The blocks that fit at once.
    pub blocks: u32,
    /// The most threads of any kernel that fit at once.
    pub most_threads: u32,
}

/// Loaded PTX. It is never unloaded.
pub struct LoadedModule {
    gpu: &'static Gpu,
    module: &'static Module,
}

impl Gpu {
    /// Compiles and loads PTX. `kernel` names one of its kernels, and is used only in error
    /// messages.
    pub fn load(
        &'static self,
        ptx: &str,
        kernel: &str,
        registers: Registers,
    ) -> Result<LoadedModule> {
        let _context = self.enter()?;
        let doing = format!("loading the kernel `{kernel}`");
        let options = options(ptx, registers);
        let ptx = CString::new(ptx)
            .map_err(|_| Error::Invalid(format!("{doing}: its PTX holds a NUL")))?;
        let module = from_cust(&doing, Module::from_ptx_cstr(&ptx, &options));
        Ok(LoadedModule {
            gpu: self,
            module: Box::leak(Box::new(module.map_err(|error| explain(error, &ptx))?)),
        })
    }
}

/// How many registers the driver may give a thread of a kernel without launch bounds.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Registers {
    #[default]
    Any,
    /// So few that a block of any size fits.
    Few,
}

/// The JIT options for that limit, and those that make the driver keep the PTX's debug information.
fn options(ptx: &str, registers: Registers) -> Vec<ModuleJitOption> {
    let directive = |name| ptx.lines().map(str::trim_start).find(|line| line.starts_with(name));
    let few = ModuleJitOption::MaxRegisters(64);
    if directive(".target").is_some_and(|target| target.contains("debug")) {
        // Unoptimised code takes so many registers that large blocks would no longer launch.
        return vec![ModuleJitOption::GenenerateDebugInfo(true), few];
    }
    let lines = directive(".loc\t").map(|_| ModuleJitOption::GenerateLineInfo(true));
    lines.into_iter().chain((registers == Registers::Few).then_some(few)).collect()
}

impl LoadedModule {
    pub fn function(&self, symbol: &str) -> Result<Function> {
        let _context = self.gpu.enter()?;
        let function =
            from_cust(&format!("finding the kernel `{symbol}`"), self.module.get_function(symbol))?;
        Ok(Function(function.to_raw() as usize))
    }

    /// The address of the global `symbol`, if the module has one of this size.
    pub fn global(&self, symbol: &str, size: usize) -> Result<Option<usize>> {
        let _context = self.gpu.enter()?;
        let symbol = CString::new(symbol).unwrap_or_default();
        let (mut address, mut found) = (0, 0);
        // cust hides both a module's handle and a global's address, but a module is only its handle.
        const { assert!(size_of::<Module>() == size_of::<Handle>()) };
        // SAFETY: the assertion shows that a `Module` is nothing but its handle, and modules are
        // never unloaded. The driver writes only to `address` and `found`.
        let status = unsafe {
            let handle = std::ptr::from_ref(self.module).cast::<Handle>().read();
            loader::cuModuleGetGlobal_v2(&mut address, &mut found, handle, symbol.as_ptr())
        };
        if status == loader::NOT_FOUND {
            return Ok(None);
        }
        check("finding a global", status).map(|()| (found == size).then_some(address as usize))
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
    // SAFETY: `options` and `values` both have two entries, `ptx` ends in a NUL, and the size that
    // we give leaves the last byte of `log` zero.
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
    pub(super) fn handle(self) -> Handle {
        self.0 as Handle
    }

    pub fn resources(self, gpu: &Gpu) -> Result<Resources> {
        const MAX_THREADS: i32 = 0;
        const STATIC_SHARED_BYTES: i32 = 1;
        const REGISTERS: i32 = 4;
        let attribute = |which| self.attribute(gpu, which);
        Ok(Resources {
            registers: attribute(REGISTERS)?,
            local_bytes: self.local_bytes(gpu)? as u32,
            shared_bytes: attribute(STATIC_SHARED_BYTES)?,
            max_threads: attribute(MAX_THREADS)?,
        })
    }

    /// The local memory of each thread, which is its stack as far as the driver could work that
    /// out.
    pub fn local_bytes(self, gpu: &Gpu) -> Result<usize> {
        const LOCAL_BYTES: i32 = 3;
        Ok(self.attribute(gpu, LOCAL_BYTES)? as usize)
    }

    /// The occupancy with blocks of this many `threads` and dynamic `shared_bytes`.
    pub fn occupancy(self, gpu: &Gpu, threads: u32, shared_bytes: usize) -> Result<Occupancy> {
        let _context = gpu.enter()?;
        let mut blocks = 0;
        // SAFETY: the function's module is never unloaded, and the driver writes only to `blocks`.
        let status = unsafe {
            loader::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.handle(),
                threads as i32,
                shared_bytes,
            )
        };
        check("asking for a kernel's occupancy", status)?;
        Ok(Occupancy { blocks: blocks as u32, most_threads: gpu.multiprocessor_threads })
    }

    fn attribute(self, gpu: &Gpu, which: i32) -> Result<u32> {
        let _context = gpu.enter()?;
        let mut value = 0;
        // SAFETY: the function's module is never unloaded, and the driver writes only to `value`.
        let status = unsafe { loader::cuFuncGetAttribute(&mut value, which, self.0 as Handle) };
        check("asking about a kernel", status).map(|()| value as u32)
    }

    /// Lets launches have this much dynamic shared memory. Without it, the most is 48 KiB.
    pub fn allow_shared(self, gpu: &Gpu, bytes: u32) -> Result<()> {
        const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
        let _context = gpu.enter()?;
        // SAFETY: the function's module is never unloaded.
        let status = unsafe {
            loader::cuFuncSetAttribute(self.0 as Handle, MAX_DYNAMIC_SHARED_BYTES, bytes as i32)
        };
        check("giving a kernel its shared memory", status)
    }
}

/// One launch, on a stream or in a graph.
pub struct Node<'a> {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: u32,
    pub parameters: &'a [*const u8],
}

impl Node<'_> {
    /// Queues the kernel. The driver copies the parameters before this returns.
    ///
    /// # Safety
    /// `parameters` must point at what the kernel expects, and the memory that it uses must stay
    /// valid until it has run.
    pub unsafe fn launch(self, stream: RawStream) -> Result<()> {
        let Self { function, grid, block, shared_bytes, parameters } = self;
        let function = function.handle();
        let parameters = parameters.as_ptr();
        // SAFETY: the caller guarantees that the parameters match the kernel, and that their memory
        // stays valid.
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
