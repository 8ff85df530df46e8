//! What a GPU kernel written in Rust may call.
//!
//! A kernel crate compiles for the GPU, through `ferrokern-builder`, and also for the CPU, where
//! these functions talk to the simulator.
//!
//! ```
//! use ferrokern_std::prelude::*;
//!
//! #[kernel]
//! pub fn saxpy(a: f32, x: &[f32], y: &[f32], out: Output<f32>) {
//!     for (i, slot) in out {
//!         *slot = a.mul_add(x[i], y[i]);
//!     }
//! }
//! # fn main() {}
//! ```
#![no_std]
#![cfg_attr(
    target_os = "cuda",
    allow(incomplete_features, internal_features),
    feature(
        allow_internal_unstable,
        asm_experimental_arch,
        core_intrinsics,
        freeze,
        portable_simd,
        specialization,
        stdarch_nvptx,
        auto_traits,
        negative_impls
    )
)]

extern crate alloc;
#[cfg(not(target_os = "cuda"))]
extern crate std;

#[macro_use]
mod platform;

pub mod ampere;
pub mod atomic;
pub mod block;
#[doc(hidden)]
pub mod entry;
pub mod float;
pub mod hopper;
mod output;
mod parameter;
mod plain;
pub mod shared;
pub mod thread;
pub mod vector;
pub mod warp;

pub use ferrokern_abi::Dim3;
pub use ferrokern_macros::{address_space, kernel};
pub use float::{Float, GpuFloat};
pub use half::{bf16, f16};
pub use output::{Output, Slots};
pub use parameter::Constant;
pub use plain::Plain;
// Macros of our own would clash with these in any crate that has `std`.
#[cfg(not(target_os = "cuda"))]
pub use std::{print, println};

/// The names that most kernels need.
pub mod prelude {
    pub use alloc::boxed::Box;
    pub use alloc::string::{String, ToString};
    pub use alloc::vec::Vec;
    pub use alloc::{format, vec};

    pub use crate::{Constant, Float, GpuFloat, Output, Plain, bf16, f16};
    pub use crate::{address_space, kernel, print, println, shared_array};
    pub use crate::{block, shared, thread, vector, warp};
}
