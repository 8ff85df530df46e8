//! A thread's position in its launch, for the types that distribute an array among threads.

#[cfg(target_os = "cuda")]
use core::panic::Location;

use crate::{Dim3, platform};

/// Marks that the kernel's result may depend on its grid. The link step looks for this call. If a
/// kernel can reach it, its default grid has one thread for each element.
///
/// [`ThreadPosition`] does not call it, because the types that use one give the same result with
/// any grid.
#[inline(always)]
pub(crate) fn note_position_read() {
    #[cfg(target_os = "cuda")]
    {
        unsafe extern "C" {
            safe fn ferrokern_reads_position();
        }
        ferrokern_reads_position();
    }
}

/// Like [`note_position_read`], for a grid-stride loop. A kernel that reads its position in no other way
/// needs no output to set its grid, since any grid covers the loop.
#[inline(always)]
pub(crate) fn note_grid_stride() {
    #[cfg(target_os = "cuda")]
    {
        unsafe extern "C" {
            safe fn ferrokern_grid_stride();
        }
        ferrokern_grid_stride();
    }
}

/// Marks that the kernel may rely on which threads share a warp or a block. The link step looks for this
/// call too. If a kernel can reach it, each thread gets single items, and each block whole rows.
#[inline(always)]
pub(crate) fn note_cooperation() {
    #[cfg(target_os = "cuda")]
    {
        unsafe extern "C" {
            safe fn ferrokern_cooperates();
        }
        ferrokern_cooperates();
    }
}

// The link step's uniformity analysis reads these calls, and removes them before it optimises.
#[cfg(target_os = "cuda")]
unsafe extern "Rust" {
    safe fn ferrokern_block_wide(place: &'static Location<'static>);
    safe fn ferrokern_same_in_block(place: &'static Location<'static>, value: usize);
    safe fn ferrokern_barrier(place: &'static Location<'static>);
    safe fn ferrokern_assume_uniform(value: *mut u8, size: usize);
}

/// Marks an operation that all threads of the block must reach together. The link step refuses a kernel in
/// which only some of them may, and names the first caller that is not `#[track_caller]`.
#[inline(always)]
#[track_caller]
pub(crate) fn note_block_wide() {
    #[cfg(target_os = "cuda")]
    ferrokern_block_wide(Location::caller());
}

/// Marks a value that identifies a tile, and must be the same in all threads that get here. The link step
/// refuses a kernel in which it may not be, as it does for [`note_block_wide`].
#[inline(always)]
#[track_caller]
#[cfg_attr(not(target_os = "cuda"), expect(unused_variables))]
pub(crate) fn note_same_in_block(value: usize) {
    #[cfg(target_os = "cuda")]
    ferrokern_same_in_block(Location::caller(), value);
}

/// Like [`note_block_wide`], for an operation that does without the threads that have exited. The link step
/// only warns, and not of a branch whose other side leads to no such operation.
#[inline(always)]
#[track_caller]
pub(crate) fn note_barrier() {
    #[cfg(target_os = "cuda")]
    ferrokern_barrier(Location::caller());
}

/// Returns `value`, and tells the link step that all threads of the block have the same. A branch on it may
/// then have block-wide operations under it.
///
/// It is enough that the team of a `Row` agrees. A reduction of the row involves only that team, and in a
/// kernel with any other barrier, or with tiles, the team is the whole block.
#[inline(always)]
pub(crate) fn assume_uniform<T: Copy>(value: T) -> T {
    #[cfg(target_os = "cuda")]
    let value = {
        let mut value = value;
        ferrokern_assume_uniform((&raw mut value).cast(), const { size_of::<T>() });
        value
    };
    value
}

/// A thread's indices, and the sizes of its block and grid. No two threads of a launch have equal
/// positions.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadPosition {
    pub thread: Dim3,
    pub threads: Dim3,
    pub block: Dim3,
    pub blocks: Dim3,
}

/// The methods return `(index, count)`: a linear index, and the number of threads or blocks that it
/// ranges over.
impl ThreadPosition {
    #[inline(always)]
    pub fn current() -> Self {
        let (thread, block) = (platform::thread_idx(), platform::block_idx());
        Self { thread, threads: platform::block_dim(), block, blocks: platform::grid_dim() }
    }

    /// The thread's index in its block. A block has at most 1024 threads, so 32 bits are enough.
    #[inline(always)]
    pub fn in_block(self) -> (u32, u32) {
        let Self { thread, threads, .. } = self;
        (
            (thread.z * threads.y + thread.y) * threads.x + thread.x,
            threads.x * threads.y * threads.z,
        )
    }

    /// The block's index in the grid.
    #[inline(always)]
    pub fn block_in_grid(self) -> (u64, u64) {
        (self.blocks.rank_of(self.block), self.blocks.volume())
    }

    /// The thread's index in the whole grid.
    #[inline(always)]
    pub fn in_grid(self) -> (u64, u64) {
        nested(self.block_in_grid(), self.in_block())
    }

    /// The thread's index in the whole grid, along the x axis only.
    #[inline(always)]
    pub fn along_x(self) -> (u64, u64) {
        nested((self.block.x.into(), self.blocks.x.into()), (self.thread.x, self.threads.x))
    }

    /// The block's index in the grid and the thread's index in the block, each over the y and z
    /// axes only. Together with [`along_x`](Self::along_x), they identify the thread.
    #[inline(always)]
    pub fn along_y_and_z(self) -> [(u32, u32); 2] {
        // A grid has fewer than 2^16 blocks along each of y and z, so the products fit 32 bits.
        let both = |at: Dim3, all: Dim3| (at.z * all.y + at.y, all.z * all.y);
        [both(self.block, self.blocks), both(self.thread, self.threads)]
    }
}

/// An index and a count within a block, as those within the grid.
#[inline(always)]
pub fn nested((block, blocks): (u64, u64), (thread, threads): (u32, u32)) -> (u64, u64) {
    (block * u64::from(threads) + u64::from(thread), blocks * u64::from(threads))
}

/// The position of the thread that was given a parameter.
///
/// On a GPU, nothing can move the parameter to another thread, so this is zero-sized and takes no
/// room among the launch parameters. A test on the CPU could pass the parameter to another
/// simulated thread, so there the position is stored.
#[repr(C)]
pub(crate) struct Owner(#[cfg(not(target_os = "cuda"))] ThreadPosition);

impl Owner {
    #[cfg(not(target_os = "cuda"))]
    pub fn current() -> Self {
        Self(ThreadPosition::current())
    }

    #[inline(always)]
    pub fn position(&self) -> ThreadPosition {
        #[cfg(target_os = "cuda")]
        return ThreadPosition::current();
        #[cfg(not(target_os = "cuda"))]
        self.0
    }
}
