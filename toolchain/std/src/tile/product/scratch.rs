//! The scratch that follows the header in shared memory, through which the consumers' warps exchange items.

use ferrokern_abi::pipeline::HEADER_BYTES;

use super::current::{self, is_alone};
use super::roles::{check_place, is_producer};
use super::signals::{arrive_as_warp, header};
use crate::platform;
use crate::tile::memory::PIPELINED;

/// This bit of `tile_pages` is set while the scratch is in use.
const IS_TAKEN: u128 = PIPELINED >> 2;

/// The right to use the scratch. Each warp writes its part, and may then read all parts.
///
/// A warp arrives at the scratch's barrier as early as it can, and waits as late as it can. So the warpgroups
/// need not keep in step, and one can compute while the tensor cores work for another.
pub(super) struct Scratch {
    /// Restoring the whole word, rather than clearing the bit, lets LLVM see that a loop does not change it.
    pages_before: u128,
}

/// The parities of the barrier's two phases. A wait for the second passes before the first has begun.
const WRITTEN: u32 = 0;
const READ: u32 = 1;

impl Scratch {
    /// Takes so many `bytes`, and has each consumer `write` its part there.
    #[inline(always)]
    #[track_caller]
    pub fn written(bytes: usize, write: impl FnOnce(*mut u8)) -> Self {
        check_place();
        let pages_before = platform::tile_pages();
        let text = &"an operand from `to_operand` must be dropped before the next is made, and before a \
                     reduction of columns";
        platform::require(pages_before & IS_TAKEN == 0, text);
        platform::reserve_for_tiles(HEADER_BYTES + bytes);
        platform::set_tile_pages(pages_before | IS_TAKEN);
        wait_for(READ);
        if !is_producer() {
            write(data());
        }
        arrive();
        Self { pages_before }
    }

    /// Waits until every warp has written its part, and gives the start. All threads must make this call.
    #[inline(always)]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn contents(&self) -> *const u8 {
        wait_for(WRITTEN);
        data()
    }
}

impl Drop for Scratch {
    #[inline(always)]
    fn drop(&mut self) {
        // The launch has failed, and the rest of the warp will not come.
        #[cfg(not(target_os = "cuda"))]
        if std::thread::panicking() {
            return;
        }
        check_place();
        // If it was never read, this arrival could otherwise count towards the wrong phase.
        wait_for(WRITTEN);
        arrive();
        platform::set_tile_pages(self.pages_before);
    }
}

#[inline(always)]
pub fn data() -> *mut u8 {
    platform::dynamic_shared().wrapping_add(HEADER_BYTES)
}

#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
fn wait_for(parity: u32) {
    if !is_alone() && !is_producer() {
        // SAFETY: this warp has arrived in that phase, and the next cannot end without it.
        unsafe { current::wait_for_consumers(&(*header()).scratch, parity) }
    }
}

#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
fn arrive() {
    if !is_alone() && !is_producer() {
        // SAFETY: the whole warp is here, and has just waited for the end of the phase before.
        unsafe { arrive_as_warp(&(*header()).scratch) }
    }
}
