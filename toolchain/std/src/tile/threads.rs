//! The threads of a tile kernel's block, as the library's algorithms see them.
//!
//! On `cpu`, one real thread stands for all of them. So an algorithm is written as phases: each loops
//! over the [`running`] threads, and they meet only in a shuffle or at a [`barrier`]. The same code
//! then combines the same values in the same order on every device.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::memory::{in_closure, refuse_in_closure};
use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::position::note_block_wide;

/// The threads in the block of every kernel that uses tiles.
pub const THREADS: usize = ferrokern_abi::tiles::THREADS as usize;
pub(super) const WARP: usize = crate::warp::WARP_SIZE as usize;

/// The numbers of the threads that the caller stands for: its own, or else all of them.
#[cfg(target_os = "cuda")]
#[inline(always)]
pub(super) fn running() -> Range<usize> {
    platform::note_tiles();
    // The link step makes the driver refuse any other block. The remainder tells the compiler so.
    let thread = platform::thread_idx().x as usize % THREADS;
    thread..thread + 1
}

#[cfg(not(target_os = "cuda"))]
#[inline]
pub(super) fn running() -> Range<usize> {
    let (thread, block) = (platform::thread_idx().x as usize, platform::block_dim());
    match block.volume() {
        1 => 0..THREADS,
        all if all == THREADS as u64 && block.x as u64 == all => thread..thread + 1,
        _ => panic!("a kernel that uses tiles needs a block of {THREADS} threads along x, or of 1"),
    }
}

/// Waits for the whole block. If a thread is missing it has panicked, and then the others end here, so
/// that none of them goes on with what that thread should have written.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub(super) fn barrier() {
    #[cfg(target_os = "cuda")]
    if !platform::barrier_with_all(THREADS as u32) {
        platform::exit();
    }
    #[cfg(not(target_os = "cuda"))]
    if running().len() == 1 {
        platform::barrier();
    }
}

/// Runs `work` once for the block. The rest of a kernel's body is run by every thread, so this is the
/// place to print, or to add the block's result to an atomic.
#[inline(always)]
#[track_caller]
pub fn once(work: impl Fn() + super::Pure) {
    if super::product::is_pipelined() {
        return super::product::once(work);
    }
    note_block_wide();
    refuse_in_closure();
    in_closure(|| {
        if running().start == 0 {
            work();
        }
    });
}

const VALUES: usize = if cfg!(target_os = "cuda") { 1 } else { THREADS };

/// One value for each of the [`running`] threads.
#[derive(Clone, Copy)]
pub(super) struct PerThread<V: Copy>([MaybeUninit<V>; VALUES]);

#[allow(clippy::modulo_one, reason = "on a GPU each thread holds only its own value")]
impl<V: Copy> PerThread<V> {
    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> V) -> Self {
        let mut values = [MaybeUninit::uninit(); VALUES];
        each_thread(|thread| values[thread % VALUES] = MaybeUninit::new(value(thread)));
        Self(values)
    }

    /// Visits each running thread's value.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, V)) {
        // SAFETY: `from_fn` has written the values of the same threads.
        each_thread(|thread| visit(thread, unsafe { self.get(thread) }));
    }

    /// # Safety
    /// `thread` must be one of the running threads.
    #[inline(always)]
    pub unsafe fn get(&self, thread: usize) -> V {
        // SAFETY: `from_fn` has written the value of each running thread.
        unsafe { self.0[thread % VALUES].assume_init() }
    }

    /// Replaces each thread's value by `merge(thread, own, other)`. The other value is from the lane that
    /// is `by` away in the same warp, which must be less than a warp. It is the thread's own if there is none.
    #[inline(always)]
    pub fn exchange(&self, how: Shuffle, by: usize, merge: impl Fn(usize, V, V) -> V) -> Self
    where
        V: Plain,
    {
        let is_alone = VALUES > 1 && running().len() > 1;
        Self::from_fn(|thread| {
            let source = match how {
                Shuffle::Index => thread / WARP * WARP + by,
                Shuffle::Up => thread.wrapping_sub(by),
                Shuffle::Down => thread + by,
                Shuffle::Xor => thread ^ by,
            };
            // SAFETY: `thread` is running, and so is every thread if the caller is alone.
            let (own, other) = unsafe {
                let own = self.get(thread);
                match is_alone {
                    true => {
                        (own, if source / WARP == thread / WARP { self.get(source) } else { own })
                    }
                    false => (own, platform::shuffle(how, u32::MAX, own, by as u32, WARP as u32).0),
                }
            };
            merge(thread, own, other)
        })
    }
}

/// Visits the number of each running thread.
#[inline(always)]
pub(super) fn each_thread(mut visit: impl FnMut(usize)) {
    match VALUES {
        1 => visit(running().start),
        _ => running().for_each(visit),
    }
}

/// Shares out the numbers below `count` among the block's threads.
#[inline(always)]
pub(super) fn each_of(count: usize, mut visit: impl FnMut(usize)) {
    each_thread(|thread| {
        for round in 0..count.div_ceil(THREADS) {
            if round * THREADS + thread < count {
                visit(round * THREADS + thread);
            }
        }
    });
}

/// `0..count`, for a long loop with barriers. Unrolling it would only lengthen the code and the compile.
#[inline(always)]
pub(super) fn not_unrolled(count: u32) -> Range<u32> {
    // SAFETY: any `u32` is within this bound.
    let count = unsafe { platform::opaque(count as usize, u32::MAX as usize) };
    0..count as u32
}
