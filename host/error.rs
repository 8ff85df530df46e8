use crate::Device;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Unless the GPU itself faulted, nothing was written and the next call works.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes that do not fit together, or one that is too large.
    #[error("{0}")]
    Shape(String),
    /// A dtype that the operation does not take, or cannot give.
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
    /// An index outside its axis.
    #[error("{0}")]
    Index(String),
    /// A number that the dtype cannot hold.
    #[error("{0}")]
    Overflow(String),
    /// Any other argument or setting that makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// An array that is not on the device where the work would run.
    #[error("`{name}` is on {found}, but this call runs on {expected}")]
    DeviceMismatch {
        /// The argument.
        name: &'static str,
        /// Where it is.
        found: Device,
        /// Where the work would run.
        expected: Device,
    },
    /// Too little memory, even with the cache emptied.
    #[error("out of memory on {device}: could not allocate {bytes} bytes; {reason}")]
    OutOfMemory {
        /// Whose memory.
        device: Device,
        /// The size of the request.
        bytes: usize,
        /// What stood in the way.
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
    KernelPanic(String),
}
