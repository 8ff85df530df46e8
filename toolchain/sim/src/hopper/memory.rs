//! A block's shared memory, as work in the background sees it.

use std::ops::Range;

use ferrokern_abi::hopper::SharedMemory;

/// Moves the 16-byte chunk at `address` as a swizzle of `width` bytes does. Zero is no swizzle.
pub fn swizzled(address: u32, width: u32) -> u32 {
    address ^ (address / 128 * 16) & width.saturating_sub(1)
}

pub struct Memory(SharedMemory);

impl Memory {
    /// # Safety
    /// The memory must be valid, and unused by others, whenever a method is called.
    pub unsafe fn new(memory: SharedMemory) -> Self {
        Self(memory)
    }

    /// The `len` bytes at `address`, unless some of them are outside shared memory.
    pub fn bytes(&mut self, address: u32, len: usize) -> Option<&mut [u8]> {
        let data = self.0.pointer_to(address, len)?;
        // SAFETY: the bytes are in shared memory, which `new` was promised. The simulator has filled
        // all of it before the block started.
        Some(unsafe { std::slice::from_raw_parts_mut(data, len) })
    }
}

/// The host's addresses of `bytes`, by which the race detector knows them.
pub fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

/// Pieces of shared memory of up to 16 bytes, with what they held or are to hold.
#[derive(Clone, Default)]
pub struct Chunks(pub Vec<Chunk>);

#[derive(Clone, Copy)]
pub struct Chunk {
    pub address: u32,
    pub len: u8,
    pub bytes: [u8; 16],
}

impl Chunk {
    /// The 16 bytes at `address`, unless they are outside shared memory.
    pub fn read(memory: &mut Memory, address: u32) -> Option<Self> {
        Some(Self { address, len: 16, bytes: *memory.bytes(address, 16)?.first_chunk()? })
    }

    pub fn place<'a>(&self, memory: &'a mut Memory) -> Option<&'a mut [u8]> {
        memory.bytes(self.address, self.len.into())
    }
}

impl Chunks {
    /// Whether shared memory still holds these bytes.
    pub fn are_unchanged(&self, memory: &mut Memory) -> bool {
        self.0.iter().all(|chunk| chunk.place(memory).is_some_and(|now| *now == chunk.bytes))
    }
}
