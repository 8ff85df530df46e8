//! Instructions of Hopper GPUs (H100, H200). A module that uses one is compiled for `sm_90`, or for
//! `sm_90a` if it uses `wgmma` or moves registers between warpgroups.
//!
//! They compile for the CPU, but panic there: the simulator does not run them.
//!
//! Most are `unsafe`. They work on raw shared memory, and a wait whose partner never comes hangs
//! the GPU until the process ends.

// On the CPU the instructions vanish, and leave their operands unused.
#![cfg_attr(
    not(target_os = "cuda"),
    allow(unused_imports, unused_macros, unused_mut, unused_unsafe, unused_variables)
)]

pub mod cluster;
mod mbarrier;
pub mod named_barrier;
pub mod tma;
pub mod warpgroup;
pub mod wgmma;

pub use mbarrier::Barrier;

/// The 32-bit address by which instructions and [descriptors](wgmma::Descriptor) name a place in the
/// block's shared memory.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn shared_address<T>(pointer: *const T) -> u32 {
    crate::platform::shared_address(pointer)
}
