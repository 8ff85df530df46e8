//! Instructions of Hopper GPUs (H100, H200). A module that uses one is compiled for `sm_90`, or for
//! `sm_90a` if it uses `wgmma` or moves registers between warpgroups.
//!
//! The simulator runs them too. There, the results of a copy or a product are NaNs until it has been
//! waited for, and a broken rule or a wait that cannot end is an error.
//!
//! Most are `unsafe`. They work on raw shared memory, and a wait whose partner never comes hangs
//! the GPU until the process ends.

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
