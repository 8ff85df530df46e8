//! A thread's position, and the ways in which threads meet.

use core::mem::MaybeUninit;
use core::panic::Location;

use super::{running, site, wait};
use crate::platform::Shuffle;
use crate::{Dim3, Plain};

#[inline]
pub fn thread_idx() -> Dim3 {
    running().thread.thread_idx
}

#[inline]
pub fn block_idx() -> Dim3 {
    running().thread.block_idx
}

#[inline]
pub fn block_dim() -> Dim3 {
    running().thread.block_dim
}

#[inline]
pub fn grid_dim() -> Dim3 {
    running().thread.grid_dim
}

#[inline]
pub fn lane_id() -> u32 {
    (block_dim().rank_of(thread_idx()) % 32) as u32
}

#[track_caller]
pub fn barrier() {
    let site = site(Location::caller());
    // SAFETY: the simulator is running this thread, and `site` points at a static string.
    wait(|runtime| unsafe { (runtime.barrier)(&site) });
}

#[track_caller]
pub fn barrier_with_all(_threads: u32) -> bool {
    barrier();
    false
}

pub fn is_converged() -> bool {
    false
}

/// Lets other threads run.
pub fn spin() {
    // SAFETY: the simulator is running this thread.
    wait(|runtime| unsafe { (runtime.spin)() });
}

/// Exchanges `value` among the lanes in `mask`. The result maps a lane to its value, or to `None`
/// if that lane took no part.
pub fn gather<T: Copy>(mask: u32, value: T) -> impl Fn(u32) -> Option<T> {
    let mut values = [MaybeUninit::<T>::uninit(); 32];
    let mut present = 0;
    let from = (&raw const value).cast();
    let to = values.as_mut_ptr().cast();
    // SAFETY: the simulator is running this thread, and `values` has room for every lane.
    wait(|runtime| unsafe { (runtime.warp_gather)(mask, from, size_of::<T>(), to, &mut present) });
    // SAFETY: the simulator wrote the values of the lanes that it reports as present.
    move |lane| (present >> lane & 1 == 1).then(|| unsafe { values[lane as usize].assume_init() })
}

pub fn sync_warp(mask: u32) {
    let _ = gather(mask, ());
}

pub fn active_lanes() -> u32 {
    ballot(u32::MAX, true)
}

pub fn lanes_that_agree(value: u32, bit: u32) -> u32 {
    let votes = ballot(u32::MAX, value & bit != 0);
    if value & bit != 0 { votes } else { !votes }
}

pub fn ballot(mask: u32, predicate: bool) -> u32 {
    let vote = gather(mask, predicate);
    (0..32).filter(|&lane| vote(lane) == Some(true)).map(|lane| 1 << lane).sum()
}

pub fn shuffle<T: Plain>(how: Shuffle, mask: u32, value: T, by: u32, width: u32) -> (T, bool) {
    let value_of = gather(mask, value);
    let lane = lane_id();
    let by = by % 32;
    let first = lane / width * width;
    let source = match how {
        Shuffle::Index => Some(first + by % width),
        Shuffle::Up => lane.checked_sub(by).filter(|&source| source >= first),
        Shuffle::Down => Some(lane + by),
        Shuffle::Xor => Some(lane ^ by),
    };
    match source.filter(|&source| source < first + width) {
        // A GPU returns an arbitrary value for a missing lane. All ones is a NaN, so a use of it
        // shows in the results.
        Some(source) => (value_of(source).unwrap_or_else(all_ones), true),
        None => (value, false),
    }
}

fn all_ones<T: Plain>() -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: every byte is written, and any bytes are a valid `Plain`.
    unsafe {
        value.as_mut_ptr().write_bytes(0xff, 1);
        value.assume_init()
    }
}
