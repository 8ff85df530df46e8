//! A thread's position in its launch, and barriers and fences.
//!
//! If a kernel reads a position or a size from this module, its default grid has one thread for
//! each element of its first output, on every device. Otherwise a thread may get many elements.

use crate::position::{ThreadPosition, note_barrier, note_cooperation, note_position_read};
use crate::{Dim3, platform};
pub use vectors::{Vector2, Vector3};

#[cfg(not(feature = "glam"))]
mod vectors {
    use crate::Dim3;

    /// A position along x and y. It is a `Dim3` whose `z` is zero, or with the feature `glam` a `UVec2`.
    pub type Vector2 = Dim3;
    /// A position or a size. It is a `Dim3`, or with the feature `glam` a `UVec3`.
    pub type Vector3 = Dim3;

    #[inline(always)]
    pub(super) fn in_plane(position: Vector3) -> Vector2 {
        Dim3 { z: 0, ..position }
    }
}

#[cfg(feature = "glam")]
mod vectors {
    pub use glam::{UVec2 as Vector2, UVec3 as Vector3};

    #[inline(always)]
    pub(super) fn in_plane(position: Vector3) -> Vector2 {
        position.truncate()
    }
}

macro_rules! coordinates {
    ($(#[doc = $doc:literal] $all:ident: $x:ident, $y:ident, $z:ident;)*) => {$(
        #[doc = $doc]
        #[inline(always)]
        pub fn $all() -> Vector3 {
            note_position_read();
            let Dim3 { x, y, z } = platform::$all();
            Vector3::new(x, y, z)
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

/// [`index_1d`] along x and y.
#[inline(always)]
pub fn index_2d() -> Vector2 {
    vectors::in_plane(index_3d())
}

/// [`index_1d`] along all three axes.
#[inline(always)]
pub fn index_3d() -> Vector3 {
    let block = block_idx();
    let size = block_dim();
    let thread = thread_idx();
    let along = |block: u32, size, thread| block.wrapping_mul(size).wrapping_add(thread);
    Vector3::new(
        along(block.x, size.x, thread.x),
        along(block.y, size.y, thread.y),
        along(block.z, size.z, thread.z),
    )
}

/// This thread's linear index in the whole grid, over all six axes. It wraps at 2^32.
#[inline(always)]
pub fn index() -> u32 {
    rank_and_count().0 as u32
}

/// This thread's linear index in the whole grid, and the number of threads in the grid.
#[inline(always)]
pub fn rank_and_count() -> (u64, u64) {
    note_position_read();
    ThreadPosition::current().in_grid()
}

/// Whether this is the grid's first thread.
#[inline(always)]
pub fn first() -> bool {
    rank_and_count().0 == 0
}

/// A grid-stride loop over `0..len`. Each index goes to exactly one thread of the grid, and
/// adjacent threads get adjacent indices.
///
/// A kernel that asks for its position in no other way needs no `grid`, even if it has no output.
#[inline(always)]
pub fn grid_stride(len: usize) -> GridStride {
    crate::position::note_grid_stride();
    GridStride::new(len, ThreadPosition::current().in_grid())
}

/// See [`grid_stride`].
#[derive(Clone, Debug)]
pub struct GridStride {
    next: usize,
    step: usize,
    end: usize,
}

impl GridStride {
    #[inline(always)]
    pub(crate) fn new(len: usize, (rank, threads): (u64, u64)) -> Self {
        // The end is below 2^63, and so is the number of threads, so adding a step never overflows.
        Self { next: rank as usize, step: threads as usize, end: len.min(isize::MAX as usize) }
    }
}

impl Iterator for GridStride {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = self.next;
        (index < self.end).then(|| {
            self.next += self.step;
            index
        })
    }
}

/// Waits until every thread of the block that has not exited gets here, like CUDA's
/// `__syncthreads()`. What they wrote before is then visible to all of them.
///
/// All threads must reach the same call. A call in each arm of an `if` makes two different
/// barriers.
#[inline(always)]
#[track_caller]
pub fn sync_threads() {
    note_cooperation();
    note_barrier();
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

/// The same as [`device_fence`], since a grid runs on one GPU. It waits for no other thread.
#[inline(always)]
pub fn grid_fence() {
    device_fence();
}

/// Orders this thread's earlier accesses before its later ones, as the host and other GPUs see them.
#[inline(always)]
pub fn system_fence() {
    core::sync::atomic::fence(core::sync::atomic::Ordering::AcqRel);
}

/// The number of threads in a warp.
#[inline(always)]
pub fn warp_size() -> u32 {
    crate::warp::WARP_SIZE
}
