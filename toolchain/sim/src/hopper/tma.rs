//! TMA: the copies of a box between an array and shared memory.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};

use ferrokern_abi::hopper::{Instruction, SimulatedMap, TensorCopy};

use super::mbarrier::Write;
use super::memory::{Chunk, Chunks, addresses, swizzled};
use super::{Message, Origin, Result, Unit};
use crate::AccessKind;
use crate::races::{Channel, Trace, VectorClock};

/// A copy from shared memory that has not been waited for.
pub struct Store {
    origin: Origin,
    tile: Chunks,
    /// For each chunk, the address in the array that it goes to, unless it is clipped.
    targets: Vec<Option<usize>>,
    /// Whether it writes them, or adds to them.
    kind: AccessKind,
    /// What the race detector orders before the thread that waits for it.
    completion: VectorClock,
}

impl Store {
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

/// Sixteen bytes of a box.
struct Part {
    /// Their address in shared memory.
    in_tile: u32,
    /// The addresses of those among them that are inside the array. They always come first.
    in_array: std::ops::Range<usize>,
}

/// Checks a copy, and divides its box into parts.
///
/// # Safety
/// The copy's map must be readable.
unsafe fn parts(origin: &Origin, copy: TensorCopy) -> Result<impl Iterator<Item = Part> + use<>> {
    // SAFETY: the caller guarantees the map, and any bytes are a valid one.
    let map = unsafe { copy.map.read() };
    let SimulatedMap { rank, element_size, strides, lengths, box_lengths, .. } = map;
    if map.magic != SimulatedMap::MAGIC {
        return Err(origin.fail("copies through a tensor map that the launch has not encoded"));
    }
    if copy.rank != rank {
        return Err(origin.fail(format!("gives {} coordinates for {rank} axes", copy.rank)));
    }
    if !copy.tile.is_multiple_of(128) {
        return Err(origin.fail("copies a tile that is not aligned to 128 bytes"));
    }
    let first_byte = i64::from(copy.corner[0]) * i64::from(element_size);
    if first_byte % 16 != 0 {
        let what =
            format!("starts a box {first_byte} bytes into a row, which is no multiple of 16");
        return Err(origin.fail(what));
    }
    let row_bytes = i64::from(lengths[0]) * i64::from(element_size);
    let parts_per_row = box_lengths[0] * element_size / 16;
    let rows: u32 = box_lengths[1..rank as usize].iter().product();
    Ok((0..rows).flat_map(move |row| {
        let mut rest = row;
        let start = (1..rank as usize).try_fold(map.address, |address, axis| {
            let index = i64::from(copy.corner[axis]) + i64::from(rest % box_lengths[axis]);
            rest /= box_lengths[axis];
            let is_inside = (0..lengths[axis].into()).contains(&index);
            is_inside.then(|| address + index as usize * strides[axis] as usize)
        });
        (0..parts_per_row).map(move |part| {
            let byte = first_byte + 16 * i64::from(part);
            let in_array = match start.filter(|_| (0..row_bytes).contains(&byte)) {
                Some(start) => start + byte as usize..start + row_bytes.min(byte + 16) as usize,
                None => 0..0,
            };
            let in_tile = swizzled(copy.tile + 16 * (row * parts_per_row + part), map.swizzle);
            Part { in_tile, in_array }
        })
    }))
}

/// Adds four `f32` to those at `target`. As on a GPU, subnormal operands and results become zero.
///
/// # Safety
/// `target` must be aligned and writable, and any other access to it must be atomic.
unsafe fn add_floats(target: *mut [u8; 16], addends: [u8; 16]) {
    let flush = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
    for (at, &addend) in addends.as_chunks().0.iter().enumerate() {
        let addend = flush(f32::from_ne_bytes(addend));
        // SAFETY: the caller guarantees these four words.
        let word = unsafe { AtomicU32::from_ptr(target.cast::<u32>().add(at)) };
        let add = |old| flush(flush(f32::from_bits(old)) + addend).to_bits();
        word.update(Ordering::Relaxed, Ordering::Relaxed, add);
    }
}

impl Unit {
    /// Reads a box, and sends it to each of the cluster's `blocks`.
    ///
    /// # Safety
    /// The copy's map must be readable, and so must its array if the launch has encoded it.
    pub(super) unsafe fn load(
        &mut self,
        origin: Origin,
        copy: TensorCopy,
        barrier: u32,
        blocks: u32,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        for to in (0..u32::BITS as usize).filter(|block| blocks >> block & 1 == 1) {
            let actor = trace.background(&[origin.rank], Channel::Loads { block: to, barrier });
            let mut chunks = Chunks::default();
            // SAFETY: the caller guarantees the map.
            for Part { in_tile, in_array } in unsafe { parts(&origin, copy) }? {
                let mut bytes = [0; 16];
                if !in_array.is_empty() {
                    let source = ptr::with_exposed_provenance(in_array.start);
                    // SAFETY: these are at most 16 bytes of the array, which the caller guarantees.
                    unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(source, in_array.len()) };
                    trace.access(&actor, AccessKind::Read, in_array);
                }
                chunks.0.push(Chunk { address: in_tile, len: 16, bytes });
            }
            let completion = actor.released().clone();
            let load = Some(Write { origin, chunks, completion, is_small: false });
            self.send(Message { to, origin, barrier, actor, load }, trace)?;
        }
        Ok(())
    }

    /// Reads a tile. The array gets it at the wait.
    ///
    /// # Safety
    /// The copy's map must be readable. If the launch has encoded it, its array must be writable until
    /// the block ends, with each row up to a multiple of 16 bytes.
    pub(super) unsafe fn store(
        &mut self,
        origin: Origin,
        copy: TensorCopy,
        kind: AccessKind,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        if copy.corner.iter().any(|&coordinate| coordinate < 0) {
            return Err(origin.fail("stores a box at a negative coordinate"));
        }
        let reader = trace.background(&[origin.rank], Channel::StoreReads(origin.rank));
        let writer = trace.background(&[origin.rank], Channel::StoreWrites);
        let (mut tile, mut targets) = (Chunks::default(), Vec::new());
        // SAFETY: the caller guarantees the map.
        for Part { in_tile, in_array } in unsafe { parts(&origin, copy) }? {
            let chunk = Chunk::read(&mut self.memory, in_tile);
            let chunk = chunk.ok_or_else(|| origin.fail("copies from outside shared memory"))?;
            // As on a GPU, a store is clipped only to whole 16 bytes.
            let target = (!in_array.is_empty()).then_some(in_array.start);
            if let Some(target) = target {
                trace.access(&writer, kind, target..target + 16);
            }
            tile.0.push(chunk);
            targets.push(target);
        }
        for place in
            tile.0.iter().filter_map(|chunk| chunk.place(&mut self.memory).map(|it| addresses(it)))
        {
            trace.access(&reader, AccessKind::Read, place);
        }
        let completion = reader.released().clone();
        self.stores.push(Store { origin, tile, targets, kind, completion });
        Ok(())
    }

    /// How many stores the thread `rank` has not waited for.
    pub(super) fn stores_of(&self, rank: usize) -> usize {
        self.stores.iter().filter(|store| store.origin.rank == rank).count()
    }

    pub(super) fn finish_stores(&mut self, trace: &mut Trace<'_, '_>) -> Result {
        for rank in 0..self.held.len() {
            let Some(Instruction::WaitForReads { pending }) =
                self.held[rank].map(|it| it.instruction)
            else {
                continue;
            };
            let done = self.stores_of(rank) - pending as usize;
            for store in self.stores.extract_if(.., |store| store.origin.rank == rank).take(done) {
                if !store.tile.are_unchanged(&mut self.memory) {
                    let what = "has started a store whose tile was written before the wait for it";
                    return Err(store.origin.fail(what));
                }
                for (chunk, target) in store.tile.0.iter().zip(store.targets) {
                    let Some(target) = target.map(ptr::with_exposed_provenance_mut) else {
                        continue;
                    };
                    // SAFETY: the caller of `store` has guaranteed these bytes of the array.
                    unsafe {
                        match store.kind {
                            AccessKind::Write => *target = chunk.bytes,
                            _ => add_floats(target, chunk.bytes),
                        }
                    }
                }
                trace.acquire(rank, &store.completion);
            }
            self.release(rank);
        }
        Ok(())
    }
}
