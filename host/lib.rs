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
//! - [`DevicePtr`], [`Array::borrowed`] and [`Stream::borrowed`] share memory and streams with other
//!   CUDA libraries.
//! - Whatever can fail gives an [`Error`]: shapes that do not fit, no driver, too little memory.
//!
//! The feature `ndarray` adds conversions from and to that crate's arrays. Only the Python package
//! needs the default feature `jit`, which links in the code that compiles kernels at run time. The
//! default feature `sim` has the device of that name simulate the built-in kernels too.

// Some helpers serve only the code behind `jit`. The default build still reports what is really unused.
#![cfg_attr(not(feature = "jit"), allow(dead_code))]

// The layers, from the top: typed, ops, kernel, runtime, driver, base. Each imports only from those
// after it, which .ci/check_layers.py checks.
mod base;
mod driver;
mod kernel;
mod ops;
mod runtime;
mod typed;

pub use base::{Device, DeviceKind, Error, Panic, Result};
pub use ferrokern_abi::tuning::Tuned;
#[doc(inline)]
pub use ferrokern_std::entry::{HostPlain as Plain, PlainTrait as Plain};
pub use ferrokern_std::{Complex, Item, bf16, f8e4m3, f8e5m2, f16};
pub use kernel::{Dim3, IntoDim3, LaunchConfig, Location, Order, Report};
pub use runtime::memory::MemoryInfo;
pub use runtime::{Graph, Stream, Timestamp};
pub use typed::access::{Access, Exclusive, Owned, Shared, Writable};
pub use typed::array::{Array, ArrayView, ArrayViewMut};
pub use typed::element::{Arithmetic, Bits, Cast, Element, Float, Inexact, Integer, Number, Value};
pub use typed::elementwise::*;
pub use typed::foreign::DevicePtr;
#[doc(hidden)]
pub use typed::launcher;
#[doc(inline)]
pub use typed::launcher::KernelStruct;
pub use typed::matmul::*;
pub use typed::operand::Operand;
pub use typed::primitives::*;
pub use typed::reductions::*;

/// What the Python package is built on. It does not keep threads from racing on an array, and may
/// change in any release.
#[doc(hidden)]
pub mod untyped {
    pub use crate::base::{DType, Kind, Layout, MAX_RANK, Scalar};
    pub use crate::driver::Driver;
    pub use crate::runtime::graph::Recording;
    pub use crate::runtime::memory::on_out_of_memory;
    pub use crate::runtime::transfer::Traffic;
    pub use crate::runtime::{Allocator, DynArray, ForeignMemory};

    pub mod kernel {
        pub use crate::kernel::*;
    }

    pub mod panics {
        pub use crate::runtime::panics::{Interruption, interrupt_with, take_promised};
    }

    pub mod printing {
        pub use crate::runtime::printing::{output, wait_for_gpus};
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
