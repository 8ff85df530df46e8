//! The steps of the math functions for which a GPU has special instructions.
//!
//! On the CPU each is computed in another way. Only `reciprocal`, `square_root` and `ln_of_special`
//! have the same result there, so a function that uses any other has different bits on a GPU.

#[cfg_attr(target_os = "cuda", path = "gpu.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "cpu.rs")]
mod current;

pub(crate) use current::*;
