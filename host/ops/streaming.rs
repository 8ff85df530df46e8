//! Streams large host arrays through the device in chunks.
//!
//! Several worker threads, each with its own stream, take a chunk through the whole pipeline:
//! staging in pinned memory, upload, kernel, download and copy out. These steps therefore overlap,
//! and the device holds only a few chunks at a time, however large the arrays are.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::fork::lock;
use crate::base::{DType, Error, PerAxis, Result, threads};
use crate::ops::backend::runs_loops;
use crate::ops::plan::chunks::Chunks;
use crate::runtime::memory::StagingBuffers;
use crate::runtime::{DynArray, Stream};

/// With fewer chunks than this, there is little to overlap.
const FEWEST_CHUNKS: usize = 4;
/// Under a memory limit, one array's chunk takes at most the limit divided by this.
const CHUNKS_IN_LIMIT: usize = 32;
const SMALLEST_CHUNK: usize = 4096;

fn chunk_bytes(stream: &Stream) -> usize {
    let share = stream.device().memory_limit().map_or(usize::MAX, |limit| limit / CHUNKS_IN_LIMIT);
    share.clamp(SMALLEST_CHUNK, StagingBuffers::SLOT_BYTES)
}

/// Whether the array must be copied between the host and the stream's device, and is large enough
/// to be worth splitting into chunks.
pub fn is_large(stream: &Stream, array: &DynArray) -> bool {
    array.is_host()
        && !runs_loops(stream)
        && array.distinct().layout().len() * array.dtype().size()
            >= FEWEST_CHUNKS * chunk_bytes(stream)
}

/// Splits arrays of this shape into chunks. `element_size` is that of the widest dtype among them.
pub fn chunks(stream: &Stream, shape: &[usize], element_size: usize) -> Chunks {
    Chunks::new(shape, chunk_bytes(stream) / element_size)
}

/// The array's axes, ordered from the largest stride to the smallest.
pub fn memory_order(array: &DynArray) -> PerAxis<usize> {
    let mut order: PerAxis<_> = (0..array.rank()).collect();
    order.sort_by_key(|&axis| Reverse(array.layout().strides()[axis].unsigned_abs()));
    order
}

/// Whether chunking would need a gather on the host, because the whole array is dense in memory but
/// its chunks are not.
pub fn scatters(chunks: &Chunks, array: &DynArray) -> Result<bool> {
    let is_dense = |array: &DynArray| array.distinct().layout().is_dense();
    Ok(array.is_host() && is_dense(array) && !is_dense(&chunks.view(array, 0)?))
}

/// Calls `work` with a stream and the index of each chunk. One call may hold `buffers` chunks on
/// the device at once. A call that runs out of memory must have changed nothing, because it is
/// retried.
pub fn for_each(
    stream: &Stream,
    chunks: &Chunks,
    buffers: usize,
    work: impl Fn(&Stream, usize) -> Result<()> + Sync,
) -> Result<()> {
    // If there is no memory for even one worker, fail before any chunk has been written.
    DynArray::empty(stream, &[buffers, chunk_bytes(stream)], DType::U8)?;
    let device = stream.device();
    let count = chunks.count();
    let next = AtomicUsize::new(0);
    let postponed = Mutex::new(Vec::new());
    let failure = Mutex::new(None);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&number| number < count);
    let run_worker = |worker: &Stream| {
        worker.order_after(stream)?;
        while let Some(number) = take() {
            match work(worker, number) {
                // There is not enough memory for this many workers, so this one stops and leaves
                // its chunk for later.
                Err(Error::OutOfMemory { .. }) => {
                    lock(&postponed).push(number);
                    break;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    };
    let workers = if device.gpu().is_some() { count.min(StagingBuffers::MAX_THREADS) } else { 1 };
    threads::share_out(workers, threads::TASK_ELEMENTS, &|_| {
        if let Err(error) =
            device.with_spare_stream(|worker| run_worker(worker).and(worker.finish_own(None)))
        {
            next.store(count, Ordering::Relaxed);
            lock(&failure).get_or_insert(error);
        }
    });
    if let Some(error) = lock(&failure).take() {
        return Err(error);
    }
    let postponed = std::mem::take(&mut *lock(&postponed));
    postponed
        .into_iter()
        .chain(std::iter::from_fn(take))
        .try_for_each(|number| work(stream, number))
}
