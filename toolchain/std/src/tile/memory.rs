//! Shares out the block's dynamic shared memory among the tiles that are alive.
//!
//! Every thread keeps the same bitmap of the pages in use, and takes the first run of free ones. On a
//! GPU the link step folds all of that into constants, and so learns how much memory a launch needs.

use super::threads::barrier;
use crate::platform;
use crate::position::note_block_wide;

/// With pages of this size, 126 bits cover the shared memory of any GPU.
const PAGE_BYTES: usize = 2048;

/// This bit is set while one of the kernel's closures runs for each item, where the threads diverge.
const IN_CLOSURE: u128 = 1 << 127;

/// This bit is set in a kernel that multiplies tiles, which gives the lower bits another meaning.
pub(super) const PIPELINED: u128 = 1 << 126;

/// Runs a closure of the kernel's that must not use a block-wide operation.
#[inline(always)]
pub(super) fn in_closure<R, F: FnOnce() -> R>(work: F) -> R {
    super::pure::refuse_cells::<F>();
    let used = platform::tile_pages();
    platform::set_tile_pages(used | IN_CLOSURE);
    let result = work();
    platform::set_tile_pages(used);
    result
}

/// Whether the caller is within [`in_closure`].
#[inline(always)]
pub(super) fn is_in_closure() -> bool {
    platform::tile_pages() & IN_CLOSURE != 0
}

/// Only some threads run a tile's closure, or each for other items. An operation on a whole tile would
/// leave out the items of the others.
#[cfg_attr(target_os = "cuda", inline(always))]
#[track_caller]
pub(super) fn refuse_in_closure() {
    let text = &"an operation on a tile cannot be inside a tile's closure, which runs for each item. Move it \
                 before the closure, or index a `Shared` tile there";
    platform::require(!is_in_closure(), text);
    let text = &"a kernel that has `Products` computes with `Matrix`, and cannot also use a `Tile`, a `Shared` \
                 tile or a `Histogram`";
    platform::require(platform::tile_pages() & PIPELINED == 0, text);
}

/// Room for some `T` in shared memory. All threads of the block get the same, and it starts on a page.
///
/// Slower threads may still be reading an earlier tile there, so a [`barrier`] must come before the
/// first write. [`Memory::written`] has one.
pub(super) struct Memory<T> {
    data: *mut T,
    pages: u128,
}

impl<T> Memory<T> {
    #[inline(always)]
    #[track_caller]
    pub fn new(len: usize) -> Self {
        const { assert!(align_of::<T>() <= 1024, "the type's alignment is too large for a tile") };
        note_block_wide();
        refuse_in_closure();
        let (used, bytes) = (platform::tile_pages(), len * size_of::<T>());
        let count = bytes.div_ceil(PAGE_BYTES).clamp(1, 126) as u32;
        // A page cannot be the first if it or one of the next `count - 1` is in use.
        let (mut blocked, mut covered) = (used & !IN_CLOSURE, 1);
        while covered < count {
            let shift = covered.min(count - covered);
            (blocked, covered) = (blocked | blocked >> shift, covered + shift);
        }
        let first = blocked.trailing_ones();
        let (offset, pages) =
            (first as usize * PAGE_BYTES, ((1 << count) - 1) << first & (PIPELINED - 1));
        platform::reserve_for_tiles(offset + bytes);
        platform::set_tile_pages(used | pages);
        Self { data: platform::dynamic_shared().wrapping_add(offset).cast(), pages }
    }

    /// New memory that `write` has filled, and that any thread may now read.
    #[inline(always)]
    #[track_caller]
    pub fn written(len: usize, write: impl FnOnce(*mut T)) -> Self {
        let memory = Self::new(len);
        memory.rewrite(write);
        memory
    }

    /// Calls `write` when no thread is reading any more, and returns when all have finished it.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn rewrite(&self, write: impl FnOnce(*mut T)) {
        barrier();
        write(self.data());
        barrier();
    }

    #[inline(always)]
    pub fn data(&self) -> *mut T {
        self.data
    }
}

impl<T> Drop for Memory<T> {
    #[inline(always)]
    fn drop(&mut self) {
        platform::set_tile_pages(platform::tile_pages() & !self.pages);
    }
}
