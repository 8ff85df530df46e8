//! Instructions of Ampere GPUs and later ones. A module that uses one is compiled for `sm_80`.
//!
//! The simulator runs them too.

pub mod copy;
pub mod mma;

#[cfg_attr(target_os = "cuda", path = "instructions.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "simulated.rs")]
mod current;

#[cfg(not(target_os = "cuda"))]
pub(crate) use current::PENDING_COPIES;
pub(crate) use current::{arrive_after_copies, multiply_halves_anywhere};
