//! One pass of a radix sort, within a block.
//!
//! Each warp takes a run of the tile, 32 items at a time. Its lanes find out by ballots which of them have the same
//! digit, and count that digit in a row of counters that is the warp's own. A scan over the digits and the warps then
//! says where each warp's items of each digit go.

use core::mem::MaybeUninit;
use core::ops::Add;

use super::memory::{Memory, in_closure};
use super::threads::{THREADS, WARP, barrier, each_of, running};
use super::{Pure, Shape1, Shared, Tile};
use crate::entry::unrolled;
use crate::position::{note_block_wide, note_same_in_block};
use crate::{Plain, platform};

/// The values of a digit. There is a thread for each.
const DIGITS: usize = 256;
const WARPS: usize = THREADS / WARP;
const MOST_PER_THREAD: usize = 32;

impl<T: Plain, const LEN: usize> Shared<T, Shape1<LEN>> {
    /// Sorts the items upwards by `digit(index, item)`, and returns where the items of each digit then start.
    /// Items with equal digits keep their order, so a call for each byte of a key, from the lowest, is a radix sort.
    ///
    /// `LEN` must be a multiple of 256, and at most 8,192.
    #[inline(always)]
    #[track_caller]
    pub fn sort_by_digit(
        &mut self,
        digit: impl Fn(usize, T) -> u8 + Pure,
    ) -> Shared<u32, Shape1<DIGITS>> {
        const {
            assert!(
                LEN.is_multiple_of(THREADS) && LEN <= MOST_PER_THREAD * THREADS,
                "`sort_by_digit` needs a length that is a multiple of 256, and at most 8192"
            )
        };
        note_block_wide();
        // A thread that sorted another tile could still hold a reference into this one.
        note_same_in_block(self.memory.data().addr());
        #[cfg(not(target_os = "cuda"))]
        if running().len() > 1 {
            return self.sort_alone(digit);
        }
        let (data, thread) = (self.memory.data(), running().start);
        let (warp, lane, rounds) = (thread / WARP, thread % WARP, LEN / THREADS);
        let counters = Memory::written(WARPS * DIGITS, |counters: *mut u32| {
            // SAFETY: each counter is in the memory, and goes to one thread.
            each_of(WARPS * DIGITS, |counter| unsafe { counters.add(counter).write(0) });
        });
        let counter =
            |warp: usize, digit: usize| counters.data().wrapping_add(warp * DIGITS + digit);

        let index = |round: usize| (warp * rounds + round) * WARP + lane;
        // SAFETY: a round's index is below `LEN`, and nothing writes the tile until the last read of it.
        let item = |round: usize| unsafe { data.add(index(round)).read() };

        // For each item, its digit in the low byte, and above that how many of the warp's earlier items have it too.
        let mut words = [0; MOST_PER_THREAD];
        in_closure(|| {
            for round in unrolled(0..rounds) {
                let digit = u32::from(digit(index(round), item(round)));
                // SAFETY: only this warp uses its counters before the next barrier.
                let earlier = unsafe { count_in_warp(counter(warp, digit as usize), digit, lane) };
                // SAFETY: any `u32` is within this bound. Hiding the word keeps its parts out of two registers.
                words[round] =
                    unsafe { platform::opaque((earlier << 8 | digit) as usize, u32::MAX as usize) }
                        as u32;
            }
        });
        barrier();

        // SAFETY: each digit has a counter in each warp's row, which only the digit's thread uses between these barriers.
        let totals = Tile::<u32, Shape1<DIGITS>>::from_places(|place| unsafe {
            unrolled(0..WARPS).map(|warp| counter(warp, place.column).read()).sum()
        });
        let starts = totals.exclusive_scan(0, Add::add);
        // SAFETY: the place is the caller's, and so again are its digit's counters.
        Tile::<u32, Shape1<DIGITS>>::each_place(|place| unsafe {
            let mut start = starts.get(place);
            for warp in unrolled(0..WARPS) {
                start += counter(warp, place.column).replace(start);
            }
        });
        // Reading the items again leaves their registers free for the counting.
        let mut items = [MaybeUninit::uninit(); MOST_PER_THREAD];
        unrolled(0..rounds).for_each(|round| items[round] = MaybeUninit::new(item(round)));
        barrier();

        for round in unrolled(0..rounds) {
            // SAFETY: these rounds have their items. Every thread has passed the barriers, so all `LEN` items were
            // counted, and each gets a position of its own below that.
            unsafe {
                let start = counter(warp, words[round] as usize % DIGITS).read();
                data.add((start + (words[round] >> 8)) as usize).write(items[round].assume_init());
            }
        }
        drop(counters);
        // Its barriers also come between the writes above and the next read of the tile.
        starts.share()
    }

    /// The same as a counting sort, for a thread that stands for the whole block.
    #[cfg(not(target_os = "cuda"))]
    #[track_caller]
    fn sort_alone(&mut self, digit: impl Fn(usize, T) -> u8) -> Shared<u32, Shape1<DIGITS>> {
        let items: [T; LEN] = core::array::from_fn(|index| self[[index]]);
        let digits: [u8; LEN] = in_closure(|| core::array::from_fn(|i| digit(i, items[i])));
        let mut next = [0; DIGITS];
        digits.iter().for_each(|&digit| next[usize::from(digit)] += 1);
        next.iter_mut().fold(0, |start, count| start + core::mem::replace(count, start));
        let starts = Tile::from_places(|place| next[place.column]);
        for (item, digit) in items.into_iter().zip(digits) {
            let position = &mut next[usize::from(digit)];
            // SAFETY: the counts add up to `LEN`, so the position is in the tile. No other thread runs.
            unsafe { self.memory.data().add(*position as usize).write(item) };
            *position += 1;
        }
        starts.share()
    }
}

/// Adds to `counter` the lanes that have this lane's `digit`, and returns what it held plus those before this lane.
///
/// # Safety
/// `counter` must be that of `digit`, in a row that only this warp uses.
#[inline(always)]
unsafe fn count_in_warp(counter: *mut u32, digit: u32, lane: usize) -> u32 {
    // Eight ballots are faster than `match.any`, which loops over the different values.
    let peers = unrolled(0..u8::BITS)
        .fold(u32::MAX, |peers, bit| peers & platform::lanes_that_agree(digit, 1 << bit));
    let earlier = (peers & ((1 << lane) - 1)).count_ones();
    // SAFETY: the caller guarantees the counter. Only the first of its peers writes it, and the two warp barriers keep
    // that write apart from the reads of this round and of the next.
    unsafe {
        let before = counter.read();
        platform::sync_warp(u32::MAX);
        if earlier == 0 {
            counter.write(before + peers.count_ones());
        }
        platform::sync_warp(u32::MAX);
        before + earlier
    }
}
