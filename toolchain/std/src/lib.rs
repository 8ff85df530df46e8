//! What a GPU kernel written in Rust may call.
//!
//! A kernel crate compiles for the GPU, through `ferrokern-builder`, and also for the CPU, where
//! these functions talk to the simulator.
//!
//! ```
//! use ferrokern_std::prelude::*;
//!
//! /// # Safety
//! /// `out` must have room for `x.len()` values.
//! #[kernel]
//! pub unsafe fn double(x: &[f32], out: *mut f32) {
//!     let i = thread::index_1d() as usize;
//!     if let Some(value) = x.get(i) {
//!         // SAFETY: `i` is in range, and no other thread has it.
//!         unsafe { out.add(i).write(2.0 * value) };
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
        portable_simd,
        specialization,
        stdarch_nvptx,
        auto_traits,
        negative_impls
    )
)]

#[cfg(not(target_os = "cuda"))]
extern crate std;

#[macro_use]
mod platform;

pub mod atomic;
#[doc(hidden)]
pub mod entry;
pub mod float;
pub mod hopper;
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
pub use parameter::Constant;
pub use plain::Plain;

/// The names that most kernels need.
pub mod prelude {
    pub use crate::{Constant, Float, GpuFloat, Plain, bf16, f16};
    pub use crate::{address_space, kernel, shared, thread, vector, warp};
}
