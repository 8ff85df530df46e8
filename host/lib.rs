//! Arrays on the GPU, operations on them, and your own kernels, all in Rust.
//!
//! ```
//! use ferrokern::{Array, Device};
//!
//! let stream = Device::preferred()?.default_stream(); // The first GPU, or else the CPU.
//! let x = Array::from_slice(&stream, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let product = ferrokern::matmul(&stream, &x, &x.t())?;
//! assert_eq!(ferrokern::sum(&stream, &product, ..)?.item(&stream)?, 52.0);
//! # Ok::<(), ferrokern::Error>(())
//! ```
//!
//! - An [`Array`] lives on a [`Device`]. Each function queues its work on the [`Stream`] that it is
//!   given, and only a copy to the host waits.
//! - Shapes broadcast as in NumPy. Element types never change by themselves; see [`Array::cast`].
//! - [`include_kernels!`] gives typed functions that launch your own kernels.
//! - Whatever can fail gives an [`Error`]: shapes that do not fit, no driver, too little memory.
//!
//! The feature `ndarray` adds conversions from and to that crate's arrays.

// A call flows one way, and each layer uses only those after it:
// typed | python -> ops | kernel -> plan -> backend (cpu | gpu) -> launch -> driver | simulator
mod array;
mod backend;
mod device;
mod driver;
mod error;
mod fork;
mod graph;
mod kernel;
mod launch;
mod layout;
mod memory;
mod ops;
mod panics;
mod plan;
mod scalar;
mod settings;
mod stream;
mod threads;
mod timestamp;
mod typed;

pub use device::{Device, DeviceKind};
pub use error::{Error, Panic, Result};
pub use ferrokern_std::{bf16, f16};
pub use graph::Graph;
pub use kernel::{Dim3, IntoDim3, LaunchConfig, Location, Order};
pub use memory::MemoryInfo;
pub use stream::Stream;
pub use timestamp::Timestamp;
pub use typed::access::{Access, Exclusive, Owned, Shared, Writable};
pub use typed::array::{Array, ArrayView, ArrayViewMut};
pub use typed::element::{Element, Float, Number};
pub use typed::elementwise::*;
#[doc(hidden)]
pub use typed::launcher;
#[doc(inline)]
pub use typed::launcher::KernelStruct;
pub use typed::matmul::*;
pub use typed::reductions::*;
use untyped::{Allocator, DType, DynArray, Kind, Layout, Lender, MAX_RANK, Scalar};

/// What the Python package is built on. It does not keep threads from racing on an array, and may
/// change in any release.
#[doc(hidden)]
pub mod untyped {
    pub use ferrokern_abi::{DType, Kind};

    pub use crate::array::{DynArray, Lender};
    pub use crate::device::Traffic;
    pub use crate::driver::Driver;
    pub use crate::graph::Recording;
    pub use crate::layout::{Layout, MAX_RANK};
    pub use crate::memory::{Allocator, on_out_of_memory};
    pub use crate::scalar::Scalar;

    pub mod kernel {
        pub use crate::kernel::*;
    }

    pub mod panics {
        pub use crate::panics::{Interruption, interrupt_with, take_promised};
    }

    pub mod ops {
        pub use crate::ops::*;
    }
}

/// Runs the Rust examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
