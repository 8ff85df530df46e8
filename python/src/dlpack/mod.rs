//! DLPack, in its legacy and its versioned form.

mod export;
mod import;

use std::ffi::{CStr, c_void};

pub use export::{Request, export};
use ferrokern::untyped::{DType, Kind};
use ferrokern::{Device, DeviceKind};
pub use import::{ExchangeApi, import};

/// The newest version whose every rule is followed here.
const VERSION: Version = Version { major: 1, minor: 0 };

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

const READ_ONLY: u64 = 1;
const COPIED: u64 = 2;

/// The `stream` argument for CUDA's legacy default stream, and for no ordering at all.
const LEGACY_STREAM: i128 = 1;
const NO_STREAM: i128 = -1;

#[repr(C)]
#[derive(Clone, Copy)]
struct Version {
    major: u32,
    minor: u32,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    dtype: DataType,
    shape: *const i64,
    /// In elements. Null means row-major.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
struct Versioned {
    version: Version,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// A tensor with the means to release it.
trait Managed: Sized + 'static {
    /// The name of a capsule that still owns one.
    const NAME: &CStr;
    /// The name of a capsule whose tensor a consumer has taken.
    const USED_NAME: &CStr;

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for Legacy {
    const NAME: &CStr = c"dltensor";
    const USED_NAME: &CStr = c"used_dltensor";

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED_NAME: &CStr = c"used_dltensor_versioned";

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

/// Owns a managed tensor, and releases it when dropped.
struct Owned<M: Managed>(std::ptr::NonNull<M>);

// SAFETY: DLPack lets a deleter run on any thread, and nothing else changes the tensor.
unsafe impl<M: Managed> Send for Owned<M> {}
// SAFETY: a shared reference only reads the tensor, which nothing changes.
unsafe impl<M: Managed> Sync for Owned<M> {}

impl<M: Managed> Owned<M> {
    fn get(&self) -> &M {
        // SAFETY: the tensor is valid until its deleter runs, which is only in `drop`.
        unsafe { self.0.as_ref() }
    }
}

impl<M: Managed> Drop for Owned<M> {
    fn drop(&mut self) {
        if let Some(deleter) = self.get().deleter() {
            // SAFETY: we own the tensor, and this is the only call of its deleter.
            unsafe { deleter(self.0.as_ptr()) }
        }
    }
}

impl DataType {
    fn of(dtype: DType) -> Self {
        let code = match dtype.kind() {
            _ if dtype == DType::BF16 => 4,
            _ if dtype == DType::F8E4M3 => 10,
            _ if dtype == DType::F8E5M2 => 12,
            Kind::Signed => 0,
            Kind::Unsigned => 1,
            Kind::Float => 2,
            Kind::Complex => 5,
            Kind::Bool => 6,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}

/// DLPack's type and number for a device. `sim` keeps its arrays in CPU memory.
pub fn device_of(device: Device) -> (i32, i32) {
    match device.kind() {
        DeviceKind::Cuda(ordinal) => (CUDA, ordinal as i32),
        _ => (CPU, 0),
    }
}
