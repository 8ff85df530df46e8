//! The CUDA driver. No other module names cust or a `cu*` function.
//!
//! cust finds devices, retains contexts, allocates and loads modules. It cannot borrow another
//! library's stream and knows nothing after CUDA 11.4, so the rest calls the driver directly.

mod gpu;
mod graph;
mod loader;
mod module;
mod stream;
mod tensor_map;

use std::ffi::{CStr, c_char};
use std::path::Path;

use once_cell::race::OnceBox;

pub use gpu::Gpu;
pub use graph::RawGraph;
use loader::Status;
pub use module::{Function, LoadedModule, Node, Occupancy, Registers, Resources};
pub use stream::{Event, RawStream};
pub use tensor_map::TensorAxis;

use crate::base::{Error, Result, fork};

pub const OUT_OF_MEMORY: Status = 2;
const NOT_INITIALISED: Status = 3;
const NOT_READY: Status = 600;

/// The fork generation of the process that began to initialise the driver.
static STARTER: OnceBox<u32> = OnceBox::new();
/// The outcome of initialising the driver.
static STARTED: OnceBox<Result<()>> = OnceBox::new();

/// Starts the driver if need be, and counts its GPUs.
///
/// `Unavailable` means that the machine has none to offer. Any other error means that it may have,
/// but that this process cannot use them.
pub fn gpu_count() -> Result<u32> {
    STARTED.get_or_init(|| Box::new(start())).clone()?;
    check_not_forked()?;
    from_cust("counting the GPUs", cust::device::Device::num_devices())
}

/// Whether this process is likely to find a GPU. It does not start the driver, since no child that
/// is forked afterwards could use a GPU.
pub fn seems_to_have_gpu() -> bool {
    /// NVIDIA's device file, on Linux and under WSL.
    const DEVICE_FILES: [&str; 2] = ["/dev/nvidiactl", "/dev/dxg"];
    if STARTED.get().is_some() {
        return gpu_count().is_ok_and(|count| count > 0);
    }
    let is_hidden =
        std::env::var_os("CUDA_VISIBLE_DEVICES").is_some_and(|it| it.is_empty() || it == "-1");
    !is_hidden && DEVICE_FILES.iter().any(|file| Path::new(file).exists()) && loader::open().is_ok()
}

fn start() -> Result<()> {
    let unavailable = |why: String| Error::Unavailable(format!("cuda is not available: {why}"));
    loader::open().map_err(|why| unavailable(format!("no NVIDIA driver was found ({why})")))?;
    // A driver that was halfway through starting at a fork is of no more use than a started one.
    STARTER.get_or_init(|| Box::new(fork::generation()));
    check_not_forked()?;
    match from_cust("starting the NVIDIA driver", cust::init(cust::CudaFlags::empty())) {
        Ok(()) => Ok(()),
        // The driver says this when another library started it before a fork.
        Err(Error::Cuda { code: NOT_INITIALISED, .. }) => Err(forked()),
        Err(error) => Err(unavailable(error.to_string())),
    }
}

/// The state of NVIDIA's driver on this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Driver {
    /// No driver is installed. It holds the dynamic loader's message.
    Missing(String),
    /// There is one, but it does not start.
    Broken(Error),
    /// It works, though perhaps it has no GPU to offer.
    Working {
        /// The newest CUDA version that it supports, such as `13.0`.
        cuda: String,
        /// How many GPUs it shows, those that are too old included.
        gpus: u32,
    },
}

impl Driver {
    /// Initialises the driver, if there is one.
    pub fn probe() -> Self {
        /// The status from a CUDA toolkit's stub library, which exists only to be linked against.
        const STUB: Status = 34;
        if let Err(why) = loader::open() {
            return Self::Missing(why.into());
        }
        // SAFETY: `cuInit` takes no pointer, and may be called any number of times.
        let gpus = match unsafe { loader::cuInit(0) } {
            STUB => return Self::Missing("libcuda.so.1 is only a stub".into()),
            loader::NO_DEVICE => Ok(0),
            _ => gpu_count(),
        };
        let working = gpus.and_then(|gpus| Ok(Self::Working { cuda: version()?, gpus }));
        working.unwrap_or_else(Self::Broken)
    }
}

/// Fails in a child of the process that started the driver.
pub fn check_not_forked() -> Result<()> {
    match STARTER.get() {
        Some(generation) if *generation != fork::generation() => Err(forked()),
        _ => Ok(()),
    }
}

fn forked() -> Error {
    let message = "this process was forked from one that had started CUDA, so it cannot use the \
                   GPU; start it with the `spawn` method instead";
    Error::Cuda { code: NOT_INITIALISED, message: message.into() }
}

/// Whether the driver supports this version of CUDA.
pub fn is_at_least(major: i32, minor: i32) -> bool {
    cust::CudaApiVersion::get().is_ok_and(|it| (it.major(), it.minor()) >= (major, minor))
}

/// The newest CUDA version that the driver supports, such as `13.0`.
pub fn version() -> Result<String> {
    let version = from_cust("asking for the driver's version", cust::CudaApiVersion::get())?;
    Ok(format!("{}.{}", version.major(), version.minor()))
}

/// The ordinal of the GPU that `address` is on.
pub fn gpu_of(address: usize) -> Result<u32> {
    const DEVICE_ORDINAL: i32 = 9;
    gpu_count()?;
    let mut ordinal = 0u32;
    // SAFETY: the driver writes this attribute as one 32-bit number, and `ordinal` is one.
    let status = unsafe {
        loader::cuPointerGetAttribute((&raw mut ordinal).cast(), DEVICE_ORDINAL, address as u64)
    };
    check("finding the GPU of an address", status).map(|()| ordinal)
}

fn check(doing: &str, status: Status) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(describe(doing, status)) }
}

/// Converts a result of cust's. Its error has lost the driver's status, and printing it can panic,
/// so this uses the status that `loader` has kept.
fn from_cust<T>(doing: &str, result: cust::error::CudaResult<T>) -> Result<T> {
    result.map_err(|_| describe(doing, loader::last_failure()))
}

#[cold]
fn describe(doing: &str, code: Status) -> Error {
    let ask = |question: unsafe fn(Status, *mut *const c_char) -> Status| {
        let mut text = std::ptr::null();
        // SAFETY: on success the driver has pointed `text` at a static string.
        unsafe { (question(code, &mut text) == 0).then(|| CStr::from_ptr(text).to_string_lossy()) }
    };
    let name = ask(loader::cuGetErrorName).unwrap_or("CUDA error".into());
    let meaning = ask(loader::cuGetErrorString).unwrap_or("unknown error".into());
    let mut message = format!("{doing} failed: {meaning} ({name}, {code})");
    if matches!(code, 700 | 702 | 710 | 714..=719) {
        message += ". A kernel faulted, perhaps an earlier one or another library's; the GPU \
                    cannot be used again until this process restarts";
    }
    Error::Cuda { code, message }
}
