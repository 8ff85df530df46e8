//! A thread's position, and the barriers, votes and shuffles by which threads meet.

use core::arch::{asm, nvptx};
use core::mem::MaybeUninit;

use crate::platform::Shuffle;
use crate::{Dim3, Plain};

macro_rules! special_registers {
    ($($name:ident: $x:ident, $y:ident, $z:ident;)*) => {$(
        #[inline(always)]
        pub fn $name() -> Dim3 {
            // SAFETY: reading a special register has no precondition.
            unsafe { Dim3::new(nvptx::$x(), nvptx::$y(), nvptx::$z()) }
        }
    )*};
}

special_registers! {
    thread_idx: _thread_idx_x, _thread_idx_y, _thread_idx_z;
    block_idx: _block_idx_x, _block_idx_y, _block_idx_z;
    block_dim: _block_dim_x, _block_dim_y, _block_dim_z;
    grid_dim: _grid_dim_x, _grid_dim_y, _grid_dim_z;
}

#[inline(always)]
pub fn lane_id() -> u32 {
    let lane;
    // SAFETY: reads a special register.
    unsafe { asm!("mov.u32 {}, %laneid;", out(reg32) lane, options(pure, nomem, nostack)) };
    lane
}

#[inline(always)]
pub fn barrier() {
    // SAFETY: a barrier that some threads skip can hang the block, but touches no memory.
    unsafe { nvptx::_syncthreads() }
}

/// A barrier that says whether all of the block's `threads` have come to it, rather than exited. It may
/// say no even then, and says the same to each.
#[inline(always)]
pub fn barrier_with_all(threads: u32) -> bool {
    let arrived: u32;
    // SAFETY: a barrier that some threads skip can hang the block, but touches no memory.
    unsafe {
        ptx!("{{ .reg .pred p; setp.eq.u32 p, 0, 0; barrier.red.popc.u32 {}, 0, p; }}", out(reg32) arrived);
    }
    arrived == threads
}

/// Whether all 32 lanes are running this call together. It may say no even then.
#[inline(always)]
pub fn is_converged() -> bool {
    active_lanes() == u32::MAX
}

#[inline(always)]
pub fn sync_warp(mask: u32) {
    // SAFETY: a warp barrier that some lanes skip can hang the warp, but accesses no memory.
    unsafe { ptx!("bar.warp.sync {};", in(reg32) mask) }
}

#[inline(always)]
pub fn active_lanes() -> u32 {
    let lanes;
    // SAFETY: touches registers only.
    unsafe { ptx!("activemask.b32 {};", out(reg32) lanes) };
    lanes
}

/// The lanes in which `value` has the same `bit` as in this one. All 32 must make the call.
///
/// Written in Rust, LLVM turns the predicate into a mask, which takes twice the instructions.
#[inline(always)]
pub fn lanes_that_agree(value: u32, bit: u32) -> u32 {
    let lanes;
    // SAFETY: it touches registers only.
    unsafe {
        asm!(
            "{{ .reg .pred p; .reg .b32 t; and.b32 t, {value}, {bit}; setp.ne.b32 p, t, 0; \
             vote.sync.ballot.b32 {lanes}, p, -1; @!p not.b32 {lanes}, {lanes}; }}",
            value = in(reg32) value, bit = in(reg32) bit, lanes = out(reg32) lanes,
            options(nostack),
        );
    }
    lanes
}

#[inline(always)]
pub fn ballot(mask: u32, predicate: bool) -> u32 {
    let votes;
    // SAFETY: touches registers only.
    unsafe {
        asm!(
            "{{ .reg .pred p; setp.ne.b32 p, {}, 0; vote.sync.ballot.b32 {}, p, {}; }}",
            in(reg32) u32::from(predicate), out(reg32) votes, in(reg32) mask,
            options(nostack),
        );
    }
    votes
}

/// Reads `value` from another lane of this lane's group of `width` lanes. If the source lane is
/// outside the group, returns the caller's own value and `false`.
#[inline(always)]
pub fn shuffle<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    const WORDS: usize = 16;
    const { assert!(size_of::<T>() <= 4 * WORDS, "a shuffle moves at most 64 bytes") };
    let last_lane = if matches!(how, Shuffle::Up) { 0 } else { 31 };
    let bounds = (32u32.wrapping_sub(width) << 8) | last_lane;
    let mut words = [MaybeUninit::<u32>::uninit(); WORDS];
    let mut in_range = 1u32;
    macro_rules! shfl {
        ($mode:literal, $word:ident) => {
            asm!(
                "{{ .reg .pred p;",
                concat!("shfl.sync.", $mode, ".b32 {0}|p, {0}, {1}, {2}, {3};"),
                "selp.u32 {4}, 1, 0, p; }}",
                inout(reg32) *$word, in(reg32) by, in(reg32) bounds, in(reg32) mask,
                out(reg32) in_range,
                options(nostack),
            )
        };
    }
    // SAFETY: `words` is large enough for a `T`, and whatever bits arrive are a valid one.
    unsafe {
        words.as_mut_ptr().cast::<T>().write_unaligned(value);
        for word in &mut words[..size_of::<T>().div_ceil(4)] {
            match how {
                Shuffle::Index => shfl!("idx", word),
                Shuffle::Up => shfl!("up", word),
                Shuffle::Down => shfl!("down", word),
                Shuffle::Xor => shfl!("bfly", word),
            }
        }
        (words.as_ptr().cast::<T>().read_unaligned(), in_range != 0)
    }
}
