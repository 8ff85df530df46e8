//! Who a thread is, for the types that share an array out among threads.

use crate::{Dim3, platform};

/// Says that what the kernel computes may depend on its grid. The link step looks for this call,
/// and the default grid of a kernel that can reach it has a thread for each element.
///
/// [`Seat`] does not call it: the types that use one give the same result with any grid.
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

/// A thread's place in its launch. No two threads have the same.
#[derive(Clone, Copy, PartialEq)]
pub struct Seat {
    thread: Dim3,
    threads: Dim3,
    block: Dim3,
    blocks: Dim3,
}

/// Each method gives the thread's number among some threads or blocks, and how many those are.
impl Seat {
    #[inline(always)]
    pub fn current() -> Self {
        let (thread, block) = (platform::thread_idx(), platform::block_idx());
        Self { thread, threads: platform::block_dim(), block, blocks: platform::grid_dim() }
    }

    /// A block has at most 1024 threads, so this needs no more than 32 bits.
    #[inline(always)]
    pub fn in_block(self) -> (u32, u32) {
        let Self { thread, threads, .. } = self;
        (
            (thread.z * threads.y + thread.y) * threads.x + thread.x,
            threads.x * threads.y * threads.z,
        )
    }

    #[inline(always)]
    pub fn of_block(self) -> (u64, u64) {
        (self.blocks.rank_of(self.block), self.blocks.volume())
    }

    #[inline(always)]
    pub fn in_grid(self) -> (u64, u64) {
        nested(self.of_block(), self.in_block())
    }

    /// Along the launch's x axis.
    #[inline(always)]
    pub fn across(self) -> (u64, u64) {
        nested((self.block.x.into(), self.blocks.x.into()), (self.thread.x, self.threads.x))
    }

    /// The block along the y and z axes together, and the thread within it. With
    /// [`across`](Self::across), they tell all threads apart.
    #[inline(always)]
    pub fn down(self) -> [(u32, u32); 2] {
        // The grid has fewer than 2^16 blocks along each.
        let both = |at: Dim3, all: Dim3| (at.z * all.y + at.y, all.z * all.y);
        [both(self.block, self.blocks), both(self.thread, self.threads)]
    }
}

#[inline(always)]
fn nested((block, blocks): (u64, u64), (thread, threads): (u32, u32)) -> (u64, u64) {
    (block * u64::from(threads) + u64::from(thread), blocks * u64::from(threads))
}

/// The seat of the thread that was given a parameter.
///
/// On a GPU nothing can carry the parameter to another thread, so this takes no room in a launch. A
/// test on the CPU could pass it to another simulated thread, so there it is stored.
#[repr(C)]
pub(crate) struct Holder(#[cfg(not(target_os = "cuda"))] Seat);

impl Holder {
    #[cfg(not(target_os = "cuda"))]
    pub fn current() -> Self {
        Self(Seat::current())
    }

    #[inline(always)]
    pub fn seat(&self) -> Seat {
        #[cfg(target_os = "cuda")]
        return Seat::current();
        #[cfg(not(target_os = "cuda"))]
        self.0
    }
}
