//! The error type of the whole crate.

use std::fmt;

use ferrokern_abi::{Dim3, UnknownArch};
use ferrokern_sim::Location;

use crate::base::device::Device;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Unless a kernel panicked or was interrupted, or the GPU itself faulted,
/// nothing was written; and unless the GPU faulted, the next call works.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes that do not fit together, or one that is too large.
    #[error("{0}")]
    Shape(String),
    /// A dtype that the operation does not take, or an array that is not of the rank and items of a
    /// kernel's parameter.
    #[error("{0}")]
    DType(String),
    /// An axis that the array does not have.
    #[error("axis {axis} is out of bounds for array of dimension {rank}")]
    Axis {
        /// The axis that was asked for.
        axis: isize,
        /// The number of axes.
        rank: usize,
    },
    /// An index outside its axis. If it was in an array on a GPU, this is the error of a later wait for the result.
    #[error("{0}")]
    Index(String),
    /// A number that the dtype cannot hold.
    #[error("{0}")]
    Overflow(String),
    /// Any other argument or setting that makes no sense, such as a kernel's array that is not
    /// contiguous or is on another device.
    #[error("{0}")]
    Invalid(String),
    /// An operand that is not on the device where the work would run.
    #[error("`{name}` is on {found}, but this call runs on {expected}")]
    DeviceMismatch {
        /// The name of the argument.
        name: &'static str,
        /// The device that the argument is on.
        found: Device,
        /// The device that the work would run on.
        expected: Device,
    },
    /// Too little memory, even with the cache emptied.
    #[error("out of memory on {device}: could not allocate {bytes} bytes; {reason}")]
    OutOfMemory {
        /// The device whose memory ran out.
        device: Device,
        /// The size of the request.
        bytes: usize,
        /// The limit that was reached.
        reason: String,
    },
    /// There is no GPU to use: no driver, no card, or a process that was forked.
    #[error("{0}")]
    Unavailable(String),
    /// The CUDA driver refused a call.
    #[error("{message}")]
    Cuda {
        /// The driver's `CUresult`.
        code: i32,
        /// The call, and the driver's explanation.
        message: String,
    },
    /// A kernel panicked, or the simulator found that it would hang.
    #[error("{0}")]
    KernelPanic(Box<Panic>),
    /// Kernels could not be compiled. It holds the compiler's output, or says what to install.
    #[error("{0}")]
    Compile(String),
    /// The Python package has stopped the call, as for Ctrl-C.
    #[error("the call was interrupted")]
    Interrupted,
}

#[cfg(feature = "jit")]
impl From<ferrokern_builder::Error> for Error {
    fn from(error: ferrokern_builder::Error) -> Self {
        use ferrokern_builder::Error as Builder;
        match error {
            Builder::Interrupted => Self::Interrupted,
            Builder::Arch { .. } | Builder::Invalid(_) => Self::Invalid(error.to_string()),
            _ => Self::Compile(error.to_string()),
        }
    }
}

impl From<UnknownArch> for Error {
    fn from(error: UnknownArch) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Where a kernel panicked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Panic {
    /// The name of the kernel, as the only item.
    pub kernels: Vec<String>,
    /// The file, line and column of the panic.
    pub place: Option<Location>,
    /// The block's position in the grid.
    pub block: Dim3,
    /// The thread's position in the block.
    pub thread: Dim3,
    /// The message. A GPU gives a literal one, or that of a bounds check, but formats no other.
    pub message: Option<String>,
    /// Whether the Python package has already arranged to interrupt this thread for it.
    #[doc(hidden)]
    pub is_promised: bool,
    /// Whether it is how a built-in kernel reports an index that is out of range.
    #[doc(hidden)]
    pub is_bad_index: bool,
}

impl From<Panic> for Error {
    fn from(panic: Panic) -> Self {
        // A promised panic stays one, so that the Python package withdraws its interruption.
        match panic.message {
            Some(message) if panic.is_bad_index && !panic.is_promised => Self::Index(message),
            _ => Self::KernelPanic(Box::new(panic)),
        }
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}` panicked", self.kernels.join("` or `"))?;
        if let Some(place) = &self.place {
            write!(f, " at {place}")?;
        }
        write!(f, ", in block {}, thread {}", self.block, self.thread)?;
        match &self.message {
            Some(message) => write!(f, ": {message}"),
            None => f.write_str("; run it on the device `sim` to see the message"),
        }
    }
}
