//! Opens the driver on first use, so that a program starts on a machine without one.
//!
//! cust expects to be linked against `libcuda`. The functions that we reach through it are defined
//! here instead, to keep the status codes that it would lose. The builder provides the rest.
#![allow(non_snake_case, clippy::too_many_arguments)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};

use cust::sys::CUresult;
use libloading::Library;
use once_cell::race::OnceBox;

/// A `CUresult` as a plain number. cust's enum stops at CUDA 11.4, and newer drivers go beyond.
pub type Status = i32;

/// Any of the driver's opaque handles, or a pointer whose type does not matter here.
pub type Handle = *mut c_void;

pub const NOT_FOUND: Status = 500;
pub const NO_DEVICE: Status = 100;

thread_local! {
    static LAST_FAILURE: Cell<Status> = const { Cell::new(0) };
}

/// Opens the driver, or says why that is not possible.
pub fn open() -> Result<&'static Library, &'static str> {
    static LIBRARY: OnceBox<Result<Library, String>> = OnceBox::new();
    let library = LIBRARY.get_or_init(|| {
        // SAFETY: this is NVIDIA's driver, whose initialisers are safe to run at any time.
        Box::new(unsafe { Library::new("libcuda.so.1") }.map_err(|error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
        }))
    });
    library.as_ref().map_err(String::as_str)
}

/// The true status of the last call that failed for cust on this thread.
pub fn last_failure() -> Status {
    LAST_FAILURE.get()
}

fn to_cust(status: Status) -> CUresult {
    if status != 0 {
        LAST_FAILURE.set(status);
    }
    match status {
        // SAFETY: each of these numbers is one of the enum's variants.
        0..=4 | 100 | 101 | 200 | 201 | 209 | 218 | 400 | 500 | 600 | 700..=702 | 719 | 801 => unsafe {
            std::mem::transmute::<Status, CUresult>(status)
        },
        _ => CUresult::CUDA_ERROR_UNKNOWN,
    }
}

macro_rules! driver_functions {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {$(
        /// # Safety
        /// The arguments must meet the conditions in NVIDIA's documentation of this function.
        pub unsafe fn $name($($argument: $ty),*) -> Status {
            type Function = unsafe extern "C" fn($($ty),*) -> Status;
            static FUNCTION: OnceBox<Result<Function, Status>> = OnceBox::new();
            let find = || {
                let library = open().map_err(|_| NO_DEVICE)?;
                // SAFETY: `Function` is this symbol's type, and the library stays open.
                unsafe { library.get(stringify!($name)).map(|symbol| *symbol).map_err(|_| NOT_FOUND) }
            };
            let found = FUNCTION.get_or_init(|| Box::new(find()));
            // SAFETY: `function` is the driver's symbol of this name, and the caller guarantees
            // that the arguments meet its conditions.
            found.map_or_else(|status| status, |function| unsafe { function($($argument),*) })
        }
    )*};
}

macro_rules! also_for_cust {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {
        driver_functions! { $($name($($argument: $ty),*);)* }

        mod for_cust {
            use super::*;

            $(
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name($($argument: $ty),*) -> CUresult {
                    // SAFETY: cust takes this for the driver's own function, and so meets its
                    // conditions.
                    to_cust(unsafe { super::$name($($argument),*) })
                }

                // Other libraries in the process must keep finding the real function.
                std::arch::global_asm!(concat!(".hidden ", stringify!($name)));
            )*
        }
    };
}

also_for_cust! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(status: Status, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxSetCurrent(context: Handle);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuModuleLoadDataEx(module: *mut Handle, image: Handle, count: c_uint, options: *mut c_int, values: *mut Handle);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
}

driver_functions! {
    cuGetErrorName(status: Status, text: *mut *const c_char);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxSynchronize();
    cuCtxGetLimit(value: *mut usize, limit: c_int);
    cuCtxSetLimit(limit: c_int, value: usize);
    cuPointerGetAttribute(value: Handle, attribute: c_int, address: u64);
    cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(target: *mut u8, source: u64, bytes: usize, stream: Handle);
    cuMemsetD8Async(target: u64, value: u8, bytes: usize, stream: Handle);
    cuMemHostAlloc(address: *mut Handle, bytes: usize, flags: c_uint);
    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamIsCapturing(stream: Handle, status: *mut c_int);
    cuStreamGetCaptureInfo_v2(
        stream: Handle, status: *mut c_int, id: *mut u64, graph: *mut Handle, last: Handle, count: *mut usize
    );
    cuUserObjectCreate(
        object: *mut Handle, data: Handle, destroy: unsafe extern "C" fn(Handle), references: c_uint, flags: c_uint
    );
    cuGraphRetainUserObject(graph: Handle, object: Handle, references: c_uint, flags: c_uint);
    cuThreadExchangeStreamCaptureMode(mode: *mut c_int);
    cuStreamQuery(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventDestroy_v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventQuery(event: Handle);
    cuEventSynchronize(event: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    cuModuleGetGlobal_v2(address: *mut u64, size: *mut usize, module: Handle, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Handle);
    cuFuncSetAttribute(function: Handle, attribute: c_int, value: c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut c_int, function: Handle, threads: c_int, shared_bytes: usize);
    cuLaunchKernel(
        function: Handle,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: Handle, parameters: *const *const u8, extra: Handle
    );
    cuGraphCreate(graph: *mut Handle, flags: c_uint);
    cuGraphDestroy(graph: Handle);
    cuGraphAddKernelNode(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, launch: *const c_void
    );
    cuGraphInstantiateWithFlags(ready: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(ready: Handle, stream: Handle);
    cuGraphExecDestroy(ready: Handle);
    cuTensorMapEncodeTiled(
        map: Handle, dtype: c_int, rank: c_uint, address: u64,
        sizes: *const u64, strides: *const u64, box_sizes: *const u32, element_strides: *const u32,
        interleave: c_int, swizzle: c_int, l2_promotion: c_int, fill: c_int
    );
}
