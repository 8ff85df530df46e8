//! The lowest layer: errors, dtypes, layouts, the identity of a device, and threads.
//!
//! Nothing here knows about CUDA or owns an array's memory.

mod device;
mod error;
pub mod fork;
mod layout;
pub mod scalar;
pub mod settings;
pub mod shape;
pub mod threads;

pub use device::{Device, DeviceKind, PerDevice};
pub use error::{Error, Panic, Result};
pub use ferrokern_abi::{DType, Kind};
pub use layout::{Layout, MAX_RANK};
pub(crate) use layout::{PerAxis, Tuple, per_axis};
pub use scalar::Scalar;
