//! The tensor memory accelerator, which copies boxes of an array to and from shared memory.
//!
//! One thread starts a copy, and the engine does the rest. A load fills what lies outside the
//! array with zeros, and a store leaves it out.

use super::{Barrier, shared_address};

/// Describes a three-dimensional array and the size of its boxes. The driver encodes it.
///
/// It must lie in a [`Constant`](crate::Constant) parameter or in global memory.
#[repr(C, align(64))]
#[derive(Clone, Copy, Default)]
pub struct TensorMap([u64; 16]);

/// Where a box starts, in elements, with the contiguous axis first.
pub type Corner = [u32; 3];

impl TensorMap {
    /// Fetches the map itself, so that the first copy starts sooner.
    #[inline(always)]
    pub fn prefetch(&self) {
        // SAFETY: a prefetch changes nothing.
        unsafe { ptx!("prefetch.tensormap [{}];", in(reg64) self) }
    }

    /// Starts to copy the box at `corner` to `tile`. All of its bytes count towards `arrived`.
    ///
    /// # Safety
    /// `tile` must be shared memory with room for a box, aligned as its swizzle needs, and unused
    /// until `arrived` ends its phase.
    #[inline(always)]
    pub unsafe fn load<T>(&self, corner: Corner, tile: *mut T, arrived: &Barrier) {
        let (tile, arrived) = (shared_address(tile), shared_address(arrived));
        // SAFETY: the caller's promise.
        unsafe {
            ptx!(
                "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes",
                "[{}], [{}, {{{}, {}, {}}}], [{}];",
                in(reg32) tile, in(reg64) self,
                in(reg32) corner[0], in(reg32) corner[1], in(reg32) corner[2], in(reg32) arrived
            )
        }
    }

    /// As [`load`](Self::load), into each block of the cluster whose bit is set in `blocks`.
    ///
    /// # Safety
    /// As for `load`, for the twins of `tile` and `arrived` in each of those blocks.
    #[inline(always)]
    pub unsafe fn multicast<T>(
        &self,
        corner: Corner,
        tile: *mut T,
        arrived: &Barrier,
        blocks: u16,
    ) {
        let (tile, arrived) = (shared_address(tile), shared_address(arrived));
        // SAFETY: the caller's promise.
        unsafe {
            ptx!(
                "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster",
                "[{}], [{}, {{{}, {}, {}}}], [{}], {};",
                in(reg32) tile, in(reg64) self,
                in(reg32) corner[0], in(reg32) corner[1], in(reg32) corner[2],
                in(reg32) arrived, in(reg16) blocks
            )
        }
    }

    /// Starts to copy `tile` to the box at `corner`.
    ///
    /// # Safety
    /// `tile` must hold a box in shared memory. Its writers must have called [`fence`] and
    /// then synchronised with this thread. It must stay as it is until [`wait_for_reads`] says
    /// otherwise, and the block must not end before that.
    #[inline(always)]
    pub unsafe fn store<T>(&self, corner: Corner, tile: *const T) {
        let tile = shared_address(tile);
        // SAFETY: the caller's promise.
        unsafe {
            ptx!(
                "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [{}, {{{}, {}, {}}}], [{}];",
                "cp.async.bulk.commit_group;",
                in(reg64) self,
                in(reg32) corner[0], in(reg32) corner[1], in(reg32) corner[2], in(reg32) tile
            )
        }
    }
}

/// Orders this thread's reads and writes of shared memory before what the copy engine and the tensor
/// cores do with it later. A barrier alone does not.
#[inline(always)]
pub fn fence() {
    // SAFETY: a fence only orders accesses.
    unsafe { ptx!("fence.proxy.async.shared::cta;") }
}

/// Waits until all but the last `PENDING` stores of this thread have read their tiles.
#[inline(always)]
pub fn wait_for_reads<const PENDING: u32>() {
    // SAFETY: the copies end by themselves.
    unsafe { ptx!("cp.async.bulk.wait_group.read {};", const PENDING) }
}
