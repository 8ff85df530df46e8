//! Arrays on the GPU, and operations on them, with kernels written in Rust.
//!
//! ```
//! use ferrokern::ops::{self, Operand, Planned};
//! use ferrokern::{Device, DynArray, Scalar};
//!
//! let stream = Device::preferred()?.default_stream();
//! let x = DynArray::from_slice(&stream, &[1i32, 2, 2, 2], &[4])?;
//! let sum = ops::ADD.plan([Operand::Array(&x), Operand::Scalar(Scalar::Int(1))])?;
//! sum.run(&stream, &x)?;
//! assert_eq!(x.to_vec::<i32>(&stream)?, [2, 3, 3, 3]);
//! # Ok::<(), ferrokern::Error>(())
//! ```
//!
//! A call flows one way, and each layer uses only those after it:
//!
//! ```text
//! ops -> plan -> backend (cpu | gpu) -> launch -> driver | simulator
//! ```

mod array;
mod backend;
mod device;
mod driver;
mod error;
mod fork;
mod graph;
pub mod kernel;
mod launch;
mod layout;
mod memory;
pub mod ops;
mod plan;
mod scalar;
mod settings;
mod stream;
mod threads;
mod timestamp;

pub use array::{DynArray, Lender};
pub use device::{Device, DeviceKind, Traffic};
pub use driver::Driver;
pub use error::{Error, Panic, Result};
pub use ferrokern_abi::{DType, Kind};
pub use ferrokern_gpu::element::{Bool, Element, bf16, f16};
pub use graph::{Graph, Recording};
pub use layout::{Layout, MAX_RANK};
pub use memory::{Allocator, MemoryInfo};
pub use scalar::Scalar;
pub use stream::Stream;
pub use timestamp::Timestamp;
