//! Runs a kernel's body in each of its roles, and knows which the caller plays.
//!
//! The role is stored in `tile_pages`, which a pipelined kernel does not otherwise use. On a GPU the link
//! step folds all of that word into constants, but for the numbers of the warp and the lane.

use ferrokern_abi::pipeline::{Form, WARPGROUP, consumers, threads};

use super::{current, signals};
use crate::hopper::{tma, warpgroup, wgmma};
use crate::platform;
use crate::tile::memory::{PIPELINED, in_closure, is_in_closure};
use crate::tile::threads::WARP;

const PRODUCER: u128 = PIPELINED >> 1;
/// The rows of the kernel's matrices are at this bit, and the number of a consumer's warp is at bit zero.
const ROWS_AT: u32 = 64;
/// The number of a consumer's lane is at this bit.
const LANE_AT: u32 = 32;

/// Runs `body`, which is that of a kernel whose output has tiles of `ROWS` rows.
///
/// # Safety
/// All threads of the block must make this call, and nothing else. The launch must have laid out the
/// shared memory for the kernel's parameters.
#[inline(always)]
pub unsafe fn play_roles<const ROWS: usize>(body: impl FnOnce()) {
    let assume = |role| platform::set_tile_pages(PIPELINED | (ROWS as u128) << ROWS_AT | role);
    // The CPU knows its role only as it runs, so there the roles share one copy of the body.
    #[cfg(not(target_os = "cuda"))]
    let body = || current::call_in_one_copy(body);
    if current::is_alone() {
        assume(0);
        return body();
    }
    let (warp, is_hopper) = (current::warp_in_block(), form() == Form::Hopper);
    // A multiprocessor has 512 registers for each of a warpgroup's threads to share among the warpgroups.
    let moves_registers = is_hopper && consumers(ROWS) > 1;
    // SAFETY: the caller guarantees that the whole block is here, and the header. Each branch on `warp` is
    // taken by whole warpgroups, and the producer releases all registers that the consumers claim.
    unsafe {
        signals::set_up(threads(ROWS), consumers(ROWS) * WARPGROUP / WARP);
        if let Some(warp) = warp.checked_sub(WARPGROUP / WARP) {
            match (moves_registers, consumers(ROWS)) {
                (false, _) => {}
                (true, 2) => warpgroup::claim_registers::<232>(),
                (true, _) => warpgroup::claim_registers::<160>(),
            }
            assume(u128::from(warp as u8) | u128::from(current::kept_lane()) << LANE_AT);
            body();
            current::finish_consuming();
            if is_hopper {
                wgmma::wait::<0>();
                tma::wait_for_reads::<0>();
            }
        } else {
            match (moves_registers, consumers(ROWS)) {
                (false, _) => {}
                (true, 2) => warpgroup::release_registers::<40>(),
                (true, _) => warpgroup::release_registers::<32>(),
            }
            if thread() < signals::producers() {
                assume(PRODUCER);
                body();
                current::finish_producing();
            }
        }
    }
}

/// The caller's number in its block.
#[inline(always)]
pub(super) fn thread() -> usize {
    platform::thread_idx().x as usize
}

#[inline(always)]
pub(super) fn lane() -> usize {
    match cfg!(target_os = "cuda") && !is_producer() {
        true => (platform::tile_pages() >> LANE_AT) as usize % WARP,
        false => thread() % WARP,
    }
}

/// The number of a consumer's warp, among those of all consumers.
#[inline(always)]
pub(super) fn warp() -> usize {
    platform::tile_pages() as u8 as usize
}

/// The number of warps that compute.
#[inline(always)]
pub(super) fn warps() -> usize {
    consumers(rows()) * WARPGROUP / WARP
}

/// The rows of the tiles of the kernel's output.
#[inline(always)]
pub(super) fn rows() -> usize {
    (platform::tile_pages() >> ROWS_AT) as u16 as usize
}

#[inline(always)]
pub(super) fn form() -> Form {
    current::form()
}

/// Whether the kernel multiplies tiles.
#[inline(always)]
pub fn is_pipelined() -> bool {
    platform::tile_pages() & PIPELINED != 0
}

#[inline(always)]
pub(super) fn is_producer() -> bool {
    platform::tile_pages() & PRODUCER != 0
}

/// Comes before each operation, which all threads of the block must reach.
#[inline(always)]
#[track_caller]
pub(super) fn check_place() {
    let text = &"an operation on a matrix or an operand cannot be inside a closure, which runs for each \
                 item. Move it before the closure, and `zip` its result";
    platform::require(!is_in_closure(), text);
    let text =
        &"a `Matrix` or `Operands` can be used only in a kernel that has a `Products` parameter";
    platform::require(is_pipelined(), text);
}

/// Runs `work`, which calls a closure of the kernel's, unless the caller is the producer. That closure
/// may have effects only if it is called `once` for each item.
#[inline(always)]
#[track_caller]
pub(super) fn in_consumers(once: bool, work: impl FnOnce()) {
    check_place();
    if !is_producer() {
        current::guard(once, || in_closure(work));
    }
}

/// Comes after code in which a consumer's lanes may part. If they met again only at the top of the kernel's loop,
/// ptxas would take that whole loop for divergent, and keep the rings and descriptors out of the uniform registers.
#[inline(always)]
pub(super) fn reconverge() {
    if cfg!(target_os = "cuda") && !is_producer() {
        platform::sync_warp(u32::MAX);
    }
}

/// Runs `work` in one thread of the block.
#[inline(always)]
#[track_caller]
pub fn once(work: impl Fn()) {
    in_consumers(true, || {
        if current::is_alone() || thread() == WARPGROUP {
            work();
        }
    });
    reconverge();
}
