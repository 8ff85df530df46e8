//! What a GPU kernel written in Rust may call.
//!
//! A kernel crate compiles for the GPU, through `ferrokern-builder`, and also for the CPU, where
//! these functions call the simulator.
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
        const_type_name,
        core_intrinsics,
        freeze,
        link_llvm_intrinsics,
        portable_simd,
        rustc_attrs,
        specialization,
        stdarch_nvptx,
        auto_traits,
        negative_impls
    )
)]
#![cfg_attr(
    ferrokern_loaded,
    allow(incomplete_features, internal_features),
    feature(alloc_error_hook, link_llvm_intrinsics, specialization)
)]

extern crate alloc;
#[cfg(not(target_os = "cuda"))]
extern crate std;

#[macro_use]
mod platform;

pub mod ampere;
pub mod atomic;
pub mod block;
mod constant;
#[doc(hidden)]
pub mod entry;
pub mod float;
pub mod groups;
pub mod hopper;
mod item;
pub mod output;
mod plain;
mod position;
#[cfg(any(target_os = "cuda", ferrokern_loaded))]
mod print;
pub mod random;
pub mod rows;
pub mod scatter;
mod shape;
pub mod shared;
mod strides;
pub mod thread;
pub mod tile;
pub mod vector;
mod view;
mod walk;
pub mod warp;

pub use constant::Constant;
pub use ferrokern_abi::Dim3;
pub use ferrokern_macros::{Plain, address_space, allow_unroll, kernel, unroll};
pub use float::{Float, Float8, FloatExt, GpuFloat, f8e4m3, f8e5m2};
#[cfg(feature = "glam")]
pub use glam;
pub use groups::{Group, Groups};
pub use half::{bf16, f16};
pub use item::Item;
pub use num_complex::{self, Complex};
pub use output::Output;
pub use plain::Plain;
pub use rows::{Column, PerRow, Row, Rows};
pub use scatter::Scatter;
pub use tile::Tiles;
pub use vector::Aligned;
#[cfg(feature = "vek")]
pub use vek;
pub use view::{View, wrap_index};
// Our own `print!` and `println!` would clash with these in any crate that links `std`.
#[cfg(not(any(target_os = "cuda", ferrokern_loaded)))]
pub use std::{print, println};

/// The names that most kernels need.
pub mod prelude {
    pub use alloc::boxed::Box;
    pub use alloc::string::{String, ToString};
    pub use alloc::vec::Vec;
    pub use alloc::{format, vec};

    pub use crate::tile::{Edge, Histogram, Shape1, Shape2, Shape3, Shared, Tile, Tiles};
    pub use crate::tile::{Factor, Matrix, Operands, Products, Stacked, Sums};
    pub use crate::{
        Aligned, Column, Constant, Float, GpuFloat, Output, PerRow, Plain, Row, Rows, View, bf16,
        f16,
    };
    pub use crate::{Complex, num_complex, wrap_index};
    pub use crate::{Float8, Group, Groups, Scatter, f8e4m3, f8e5m2};
    pub use crate::{address_space, allow_unroll, kernel, print, println, shared_array, unroll};
    pub use crate::{block, random, shared, thread, vector, warp};
}
