//! Where a thread is in its launch, and how the threads of a block meet.

use crate::{Dim3, platform};

macro_rules! coordinates {
    ($(#[doc = $doc:literal] $all:ident: $x:ident, $y:ident, $z:ident;)*) => {$(
        #[doc = $doc]
        #[inline(always)]
        pub fn $all() -> Dim3 {
            platform::$all()
        }

        coordinates!(@axes $all: $x x, $y y, $z z);
    )*};
    (@axes $all:ident: $($name:ident $axis:ident),*) => {$(
        #[doc = concat!("The `", stringify!($axis), "` of [`", stringify!($all), "`].")]
        #[inline(always)]
        pub fn $name() -> u32 {
            $all().$axis
        }
    )*};
}

coordinates! {
    /// This thread's position in its block.
    thread_idx: thread_idx_x, thread_idx_y, thread_idx_z;
    /// This block's position in the grid.
    block_idx: block_idx_x, block_idx_y, block_idx_z;
    /// The number of threads in a block.
    block_dim: block_dim_x, block_dim_y, block_dim_z;
    /// The number of blocks in the grid.
    grid_dim: grid_dim_x, grid_dim_y, grid_dim_z;
}

/// This thread's position in the whole grid along x. The other axes are ignored.
#[inline(always)]
pub fn index_1d() -> u32 {
    block_idx_x().wrapping_mul(block_dim_x()).wrapping_add(thread_idx_x())
}

/// Waits until every thread of the block that has not ended is here. What they wrote before is
/// then visible to all of them.
///
/// All threads must reach the same call: one in each arm of an `if` is two barriers.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn sync_threads() {
    platform::barrier();
}

/// Orders this thread's earlier accesses before its later ones, as its block sees them.
#[inline(always)]
pub fn block_fence() {
    platform::block_fence();
}

/// Orders this thread's earlier accesses before its later ones, as the whole GPU sees them.
#[inline(always)]
pub fn device_fence() {
    platform::device_fence();
}
