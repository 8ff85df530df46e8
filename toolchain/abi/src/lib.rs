//! What kernels, launchers and the simulator agree on.
//!
//! This crate is compiled into every side: the GPU code, the host library, and kernels built for
//! the CPU. It holds data definitions only.
#![no_std]

mod dim3;
mod dtype;
mod fault;
pub mod sim;

pub use dim3::Dim3;
pub use dtype::{DType, Kind};
pub use fault::FaultRecord;
