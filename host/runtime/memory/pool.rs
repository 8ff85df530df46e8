//! A caching allocator that respects stream order.
//!
//! `cuMemAlloc` is slow, and `cuMemFree` waits for the GPU. So a released block is cached, together
//! with the work that may still use it. The same stream can reuse it at once, and another stream
//! when that work is complete.

use std::collections::BTreeMap;

use once_cell::race::OnceBox;

use super::deferred::DeferredDrops;
use super::sharing::CapturedGraphs;
use super::system;
use super::usage::Usage;
use crate::base::fork::ForkSafeMutex;
use crate::base::{Device, DeviceKind, Error, PerDevice, Result};
use crate::runtime::stream::Stream;

/// Sizes are rounded up to this.
const GRANULARITY: usize = 512;
/// The cache may grow to the most that was ever in use, or to this if that is more.
const SMALL_CACHE: usize = 64 << 20;
/// A block that another library had is quarantined, because that library may still have work on it.
/// When the quarantine holds this many bytes or blocks, one wait for the whole GPU frees them all
/// for reuse.
const QUARANTINE: (usize, usize) = (64 << 20, 256);

static FREE_OTHER_CACHES: OnceBox<fn(Device) -> Result<()>> = OnceBox::new();

/// Registers a function to call when a GPU is out of memory, before a last attempt. It should make
/// other libraries free the memory that they cache. Only the first registration counts.
pub fn on_out_of_memory(free_other_caches: fn(Device) -> Result<()>) {
    let _ = FREE_OTHER_CACHES.set(Box::new(free_other_caches));
}

/// What [`Device::memory_info`] reports, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// Held by live arrays that this library allocated.
    pub used: usize,
    /// Kept for later arrays.
    pub cached: usize,
    /// What the device has left, for any program.
    pub free: usize,
    /// What the device has in all.
    pub total: usize,
    /// `FERROKERN_MEMORY_LIMIT`, which `used + cached` never passes.
    pub limit: Option<usize>,
}

/// Blocks compare by size first, so that a search finds the best fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    bytes: usize,
    pub address: usize,
}

pub struct Pool {
    limit: Option<usize>,
    state: ForkSafeMutex<PoolState>,
}

#[derive(Default)]
struct PoolState {
    reusable: BTreeMap<Block, Usage>,
    /// Blocks that another library had, and may have left work on.
    quarantined: Vec<Block>,
    /// Blocks that only other libraries' CUDA graphs still use. They count as used.
    captured: Vec<(Block, CapturedGraphs)>,
    used: usize,
    peak: usize,
    /// The bytes in `reusable` and `quarantined` together.
    cached: usize,
}

impl PoolState {
    fn take(&mut self, stream: &Stream, bytes: usize) -> Option<(Block, Usage)> {
        let is_ready = |usage: &Usage| {
            usage.pending().all(|position| {
                position.stream == *stream || position.stream.is_idle().unwrap_or(false)
            })
        };
        let fits = self.reusable.range(Block { bytes, address: 0 }..);
        let mut fits = fits.take_while(|(block, _)| block.bytes - bytes <= bytes / 4);
        let block = *fits.find(|(_, usage)| is_ready(usage))?.0;
        self.cached -= block.bytes;
        self.add_used(block.bytes);
        self.reusable.remove_entry(&block)
    }

    fn add_used(&mut self, bytes: usize) {
        self.used += bytes;
        self.peak = self.peak.max(self.used);
    }

    /// Moves the blocks whose graphs are all gone to the quarantine.
    fn collect_captured(&mut self) {
        let is_free = |(_, graphs): &mut (Block, CapturedGraphs)| {
            graphs.iter().all(|graph| graph.strong_count() == 0)
        };
        for (block, _) in self.captured.extract_if(.., is_free) {
            self.used -= block.bytes;
            self.cached += block.bytes;
            self.quarantined.push(block);
        }
    }

    fn quarantine_is_full(&self) -> bool {
        let bytes: usize = self.quarantined.iter().map(|block| block.bytes).sum();
        bytes >= QUARANTINE.0 || self.quarantined.len() >= QUARANTINE.1
    }
}

impl Device {
    /// How much of the device's memory is in use.
    pub fn memory_info(self) -> Result<MemoryInfo> {
        DeferredDrops::of(self).drop_finished();
        Pool::of(self).info(self)
    }

    /// Gives cached memory back to the system. This waits for the device.
    pub fn empty_cache(self) -> Result<()> {
        Pool::of(self).trim(self)
    }
}

impl Pool {
    pub fn of(device: Device) -> &'static Self {
        static POOLS: PerDevice<Pool> = PerDevice::new();
        let create = || Self { limit: device.memory_limit(), state: ForkSafeMutex::default() };
        POOLS.get_or_init(device, create)
    }

    /// Returns a block of at least `bytes`, which is not zero, and the earlier work that may still
    /// use it.
    pub fn allocate(&self, stream: &Stream, bytes: usize) -> Result<(Block, Usage)> {
        let device = stream.device();
        let rounded = bytes.next_multiple_of(GRANULARITY);
        let take = || self.state.with(|state| state.take(stream, rounded));
        let mut found = take();
        let is_full = |state: &mut PoolState| {
            state.collect_captured();
            state.quarantine_is_full()
        };
        // Ending the quarantine waits for the GPU, which would invalidate a stream capture.
        if found.is_none() && self.state.with(is_full) && !stream.is_captured() {
            self.end_quarantine(device)?;
            found = take();
        }
        let (block, usage) = match found {
            Some(found) => found,
            None => (
                self.grow(device, rounded)?.ok_or_else(|| self.out_of_memory(device, bytes))?,
                Usage::default(),
            ),
        };
        if device.kind() == DeviceKind::Sim {
            // As floats these bytes are NaN, so an element that no kernel wrote is easy to see.
            // SAFETY: on `sim` the block is host memory, and no array has it yet.
            unsafe { (block.address as *mut u8).write_bytes(0xff, block.bytes) };
        }
        Ok((block, usage))
    }

    /// Returns a block to the cache. `usage` is the work that may still use it.
    pub fn release(&self, block: Block, usage: Usage) {
        self.state.with(|state| {
            state.used -= block.bytes;
            state.cached += block.bytes;
            state.reusable.insert(block, usage);
        });
    }

    /// Takes back a block that another library may still have work on, or replay in `graphs`.
    pub fn release_shared(&self, block: Block, graphs: CapturedGraphs) {
        self.state.with(|state| {
            if graphs.is_empty() {
                state.used -= block.bytes;
                state.cached += block.bytes;
                state.quarantined.push(block);
            } else {
                state.captured.push((block, graphs));
            }
        });
    }

    /// Frees every idle block.
    fn trim(&self, device: Device) -> Result<()> {
        // The wait drops foreign memory, which can release more blocks: its library may have
        // imported them from us.
        device.wait_ignoring_panics()?;
        let (reusable, mut blocks) = self.state.with(|state| {
            state.collect_captured();
            state.cached = 0;
            (std::mem::take(&mut state.reusable), std::mem::take(&mut state.quarantined))
        });
        blocks.extend(reusable.into_keys());
        device.wait_ignoring_panics()?;
        // SAFETY: the blocks came from `system::allocate`, no array has them, and the wait above
        // has ended all work that used them.
        blocks
            .iter()
            .try_for_each(|block| unsafe { system::free(device, block.address, block.bytes) })
    }

    fn info(&self, device: Device) -> Result<MemoryInfo> {
        let (free, total) = system::capacity(device)?;
        let (used, cached) = self.state.with(|state| {
            state.collect_captured();
            (state.used, state.cached)
        });
        Ok(MemoryInfo { used, cached, free, total, limit: self.limit })
    }

    fn end_quarantine(&self, device: Device) -> Result<()> {
        let blocks = self.state.with(|state| std::mem::take(&mut state.quarantined));
        device.wait_ignoring_panics()?;
        self.state.with(|state| {
            // A trim in the meantime has not seen these blocks, and has zeroed the count.
            state.reusable.extend(blocks.into_iter().map(|block| (block, Usage::default())));
            let idle = state.reusable.keys().chain(&state.quarantined);
            state.cached = idle.map(|block| block.bytes).sum();
        });
        Ok(())
    }

    fn grow(&self, device: Device, bytes: usize) -> Result<Option<Block>> {
        let is_too_large = self.state.with(|state| state.cached > state.peak.max(SMALL_CACHE));
        if !is_too_large && let Some(block) = self.try_grow(device, bytes)? {
            return Ok(Some(block));
        }
        self.trim(device)?;
        let block = self.try_grow(device, bytes)?;
        // Other libraries' caches do not count towards our own limit.
        let is_allowed = |state: &mut PoolState| {
            self.limit.is_none_or(|most| state.used.saturating_add(bytes) <= most)
        };
        match FREE_OTHER_CACHES.get() {
            Some(free)
                if block.is_none() && device.gpu().is_some() && self.state.with(is_allowed) =>
            {
                free(device)?;
                self.try_grow(device, bytes)
            }
            _ => Ok(block),
        }
    }

    fn try_grow(&self, device: Device, bytes: usize) -> Result<Option<Block>> {
        // The bytes are reserved first, so that several threads cannot exceed the limit together.
        let reserved = self.state.with(|state| {
            let total = (state.used + state.cached).checked_add(bytes);
            let fits =
                total.is_some_and(|total| total <= self.limit.unwrap_or(isize::MAX as usize));
            state.used += if fits { bytes } else { 0 };
            fits
        });
        if !reserved {
            return Ok(None);
        }
        let address = system::allocate(device, bytes);
        self.state.with(|state| {
            state.used -= bytes;
            if let Ok(Some(_)) = address {
                state.add_used(bytes);
            }
        });
        Ok(address?.map(|address| Block { bytes, address }))
    }

    #[cold]
    fn out_of_memory(&self, device: Device, bytes: usize) -> Error {
        let reason = match self.info(device) {
            Ok(MemoryInfo { used, limit: Some(limit), .. })
                if used.saturating_add(bytes) + GRANULARITY > limit =>
            {
                format!("arrays hold {used} bytes, and FERROKERN_MEMORY_LIMIT is {limit}")
            }
            Ok(MemoryInfo { used, free, total, .. }) => {
                format!("arrays hold {used} bytes, and {free} of the device's {total} are free")
            }
            Err(error) => return error,
        };
        Error::OutOfMemory { device, bytes, reason }
    }
}
