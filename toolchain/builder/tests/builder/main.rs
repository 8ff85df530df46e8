//! Builds small kernel crates through `CudaBuilder`, and reads the PTX or the error that results.
//!
//! This is one test program so that all its tests share two builds of the device library.

mod arithmetic;
mod build_script;
mod building;
mod foreign_signatures;
mod interface;
mod kernel_crate;
mod memory;
mod panics;
mod printing;
mod products;
mod ptx;
mod refusals;
mod set_up;
mod synchronisation;
