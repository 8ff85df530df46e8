//! Shadow memory: the earlier accesses to each word that a later one could race with.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::timeline::ThreadId;

const WORD_BYTES: usize = 4;
const PAGE_WORDS: usize = 64;

/// How a thread has accessed memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// A plain or volatile load, or the source of a copy.
    Read,
    /// A plain or volatile store, or the target of a copy.
    Write,
    /// An atomic load, or a compare-and-swap that has failed.
    AtomicRead,
    /// An atomic store.
    AtomicWrite,
    /// An atomic read-modify-write.
    AtomicUpdate,
}

impl AccessKind {
    fn conflicts_with(self, other: Self) -> bool {
        let either = |kinds: &[Self]| kinds.contains(&self) || kinds.contains(&other);
        either(&[Self::Write])
            || either(&[Self::Read]) && either(&[Self::AtomicWrite, Self::AtomicUpdate])
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub thread: ThreadId,
    /// The time of the thread's block.
    pub time: u32,
    /// The number of its call stack.
    pub stack: u32,
    pub kind: AccessKind,
}

/// An access, and a mask of the word's bytes that it has touched.
type Entry = (Access, u8);

#[derive(Default)]
pub struct Shadow {
    pages: FxHashMap<usize, Box<[Vec<Entry>; PAGE_WORDS]>>,
}

impl Shadow {
    /// Records an access to `bytes`. If it races with an earlier one, this returns that, and the
    /// first byte that both touch. `is_ordered` says whether an earlier access happens before it.
    pub fn record(
        &mut self,
        new: Access,
        bytes: Range<usize>,
        is_ordered: impl Fn(&Access) -> bool,
    ) -> Option<(Access, usize)> {
        words(bytes).find_map(|(word, mask)| {
            let page = self.pages.entry(word / PAGE_WORDS);
            let page = page.or_insert_with(|| Box::new([const { Vec::new() }; _]));
            let entries = &mut page[word % PAGE_WORDS];
            let races = |(old, touched): &&Entry| {
                touched & mask != 0 && old.kind.conflicts_with(new.kind) && !is_ordered(old)
            };
            if let Some((old, touched)) = entries.iter().find(races) {
                return Some((
                    *old,
                    word * WORD_BYTES + (touched & mask).trailing_zeros() as usize,
                ));
            }
            add(entries, (new, mask), &is_ordered);
            None
        })
    }

    /// Forgets the accesses to memory that has been freed.
    pub fn forget(&mut self, bytes: Range<usize>) {
        self.remove(bytes, |_| true);
    }

    pub fn forget_updates(&mut self, bytes: Range<usize>) {
        self.remove(bytes, |kind| kind == AccessKind::AtomicUpdate);
    }

    fn remove(&mut self, bytes: Range<usize>, is_chosen: impl Fn(AccessKind) -> bool) {
        for (word, mask) in words(bytes) {
            if let Some(page) = self.pages.get_mut(&(word / PAGE_WORDS)) {
                let entries = &mut page[word % PAGE_WORDS];
                entries.retain(|(old, touched)| touched & mask == 0 || !is_chosen(old.kind));
            }
        }
    }
}

/// The number of each word that `bytes` touch, with a mask of the bytes that they touch in it.
fn words(bytes: Range<usize>) -> impl Iterator<Item = (usize, u8)> {
    (bytes.start / WORD_BYTES..bytes.end.div_ceil(WORD_BYTES)).map(move |word| {
        let below = |end: usize| (1 << end.saturating_sub(word * WORD_BYTES).min(WORD_BYTES)) - 1;
        (word, below(bytes.end) - below(bytes.start))
    })
}

/// Adds an access that races with none of a word's `entries`, and drops those that it replaces.
///
/// Every thread of a grid may read the same word, which is too many to keep. Besides the newest
/// reader, one stays from another lane of its warp, one from another warp of its block, and one from
/// another block. Barriers order whole warps and blocks, so a write that they leave unordered with
/// any reader is also unordered with one of those four.
fn add(entries: &mut Vec<Entry>, (new, mask): Entry, is_ordered: impl Fn(&Access) -> bool) {
    let mut has_distance = [false; 4];
    entries.retain_mut(|(old, touched)| {
        let is_replaced = match (old.kind, new.kind) {
            _ if *touched & mask == 0 => false,
            (_, AccessKind::Write) => true,
            (earlier, later) if earlier != later => false,
            _ if is_ordered(old) => true,
            _ if *touched != mask => false,
            _ => std::mem::replace(&mut has_distance[old.thread.distance(new.thread)], true),
        };
        if is_replaced {
            *touched &= !mask;
        }
        *touched != 0
    });
    // Most words never have more than one entry.
    entries.reserve_exact(1);
    entries.push((new, mask));
}
