//! The ring buffer in mapped host memory, which all threads of a GPU write and the host reads.
//!
//! A thread takes the next position with an atomic addition in the GPU's own memory. In host memory
//! there are only loads and stores, because PCIe need not support atomic operations. Their acquire
//! and release orderings have system scope on a GPU.
//!
//! If the ring is full, a thread waits for the host, so nothing is dropped. That cannot deadlock. The
//! thread with the oldest unwritten position needs no other thread to make room, and from sm_70 on a
//! lane that sleeps lets the others of its warp run. Lanes that leave the loop together took their
//! positions together, so these are far less than a ring apart.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

/// With this many words of a message, a slot has 256 bytes.
const WORDS: usize = 29;

/// A part of a message. A message of any length is a chain of them.
#[derive(Clone, Copy)]
pub struct Chunk {
    /// The [stamp](Queue::send) of the chunk before this one, or zero if this is the first.
    pub previous: u64,
    /// Whether the message ends here.
    pub is_last: bool,
    len: usize,
    words: [[u8; 8]; WORDS],
}

impl Chunk {
    /// The start of a message.
    pub const EMPTY: Self = Self { previous: 0, is_last: false, len: 0, words: [[0; 8]; WORDS] };

    /// Adds a byte, unless the chunk is full.
    #[inline(always)]
    pub fn try_push(&mut self, byte: u8) -> bool {
        let Some(place) = self.words.as_flattened_mut().get_mut(self.len) else { return false };
        *place = byte;
        self.len += 1;
        true
    }

    /// Empties the chunk, which then continues the one with this `stamp`.
    #[inline(always)]
    pub fn restart_after(&mut self, stamp: u64) {
        (self.previous, self.len) = (stamp, 0);
    }

    /// The bytes that were added.
    pub fn bytes(&self) -> &[u8] {
        &self.words.as_flattened()[..self.len.min(8 * WORDS)]
    }
}

#[repr(C)]
struct Slot {
    /// It is written last, and so says whose the other words are.
    stamp: AtomicU64,
    previous: AtomicU64,
    /// Twice the chunk's length, plus one if it is the last.
    extent: AtomicU64,
    words: [AtomicU64; WORDS],
}

/// The host's memory. All zeros are an empty ring.
#[repr(C)]
pub struct Ring {
    /// The stamp of the last chunk that the host has read. Only the host writes it.
    read: AtomicU64,
    _gap: [u8; 120],
    /// A thread sets this after each chunk, and the host clears it before it looks at every slot.
    has_news: AtomicBool,
    _gap_to_slots: [u8; 127],
    slots: [Slot; Self::SLOTS as usize],
}

/// The GPU's end of a [`Ring`], in the GPU's own memory. All modules share it, so that their text
/// stays in order.
#[repr(C)]
pub struct Queue {
    last_stamp: AtomicU64,
    ring: &'static Ring,
}

impl Queue {
    /// The global of a module that prints, in which the host stores the address of the queue.
    pub const SYMBOL: &str = "FERROKERN_PRINT_QUEUE";

    /// The queue of an empty `ring`.
    pub fn new(ring: &'static Ring) -> Self {
        Self { last_stamp: AtomicU64::new(0), ring }
    }

    /// Writes `chunk` to the ring, and calls `pause` for as long as there is no room. The result is
    /// the chunk's stamp, which is its position among all chunks, counted from one.
    ///
    /// The host cannot pass a slot that is never written. So nothing here may panic, nor be a call,
    /// which could overflow the stack.
    #[inline(always)]
    pub fn send(&self, chunk: &Chunk, pause: impl Fn()) -> u64 {
        let ring = self.ring;
        let stamp = self.last_stamp.fetch_add(1, Relaxed).wrapping_add(1);
        while stamp > ring.read.load(Acquire).wrapping_add(Ring::SLOTS) {
            pause();
        }
        let slot = ring.slot(stamp);
        for (to, from) in slot.words.iter().zip(&chunk.words).take(chunk.len.div_ceil(8)) {
            to.store(u64::from_le_bytes(*from), Relaxed);
        }
        slot.previous.store(chunk.previous, Relaxed);
        slot.extent.store((chunk.len as u64) << 1 | u64::from(chunk.is_last), Relaxed);
        slot.stamp.store(stamp, Release);
        ring.has_news.store(true, Release);
        stamp
    }
}

impl Ring {
    /// How many chunks it holds.
    pub const SLOTS: u64 = 8192;

    /// The chunk with this `stamp`, if it has been written and not yet released.
    pub fn receive(&self, stamp: u64) -> Option<Chunk> {
        let slot = self.slot(stamp);
        if slot.stamp.load(Acquire) != stamp {
            return None;
        }
        let extent = slot.extent.load(Relaxed);
        Some(Chunk {
            previous: slot.previous.load(Relaxed),
            is_last: extent & 1 == 1,
            len: (extent >> 1) as usize,
            words: slot.words.each_ref().map(|word| word.load(Relaxed).to_le_bytes()),
        })
    }

    /// Lets the GPU overwrite the chunks up to the one with this `stamp`.
    pub fn release(&self, stamp: u64) {
        self.read.store(stamp, Release);
    }

    /// The highest stamp in the ring, or `None` if nothing was written since the last call. Chunks
    /// with lower stamps may still be on their way.
    pub fn newest(&self) -> Option<u64> {
        let stamps = self.slots.iter().map(|slot| slot.stamp.load(Relaxed));
        self.has_news.swap(false, Acquire).then(|| stamps.max())?
    }

    #[inline(always)]
    fn slot(&self, stamp: u64) -> &Slot {
        &self.slots[(stamp % Self::SLOTS) as usize]
    }
}
