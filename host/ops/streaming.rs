//! Works on large host arrays piece by piece.
//!
//! Several threads, each with a stream of its own, take a piece all the way: into pinned memory, up,
//! through the kernel, down and out again. So all of those overlap, and the device holds only a few
//! pieces at a time, however large the arrays are.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::fork::lock;
use crate::base::{DType, DeviceKind, Error, PerAxis, Result, threads};
use crate::ops::plan::pieces::Pieces;
use crate::runtime::memory::StagingBuffers;
use crate::runtime::{DynArray, Stream};

/// With fewer pieces than this, there is little to overlap.
const FEWEST_PIECES: usize = 4;
/// Under a memory limit, a piece of one array takes at most one part in this many.
const PIECES_IN_LIMIT: usize = 32;
const SMALLEST_PIECE: usize = 4096;

fn piece_bytes(stream: &Stream) -> usize {
    let share = stream.device().memory_limit().map_or(usize::MAX, |limit| limit / PIECES_IN_LIMIT);
    share.clamp(SMALLEST_PIECE, StagingBuffers::SLOT_BYTES)
}

/// Whether the array must travel between the host and the stream's device, and is several pieces.
pub fn is_large(stream: &Stream, array: &DynArray) -> bool {
    array.is_host()
        && stream.device().kind() != DeviceKind::Cpu
        && array.distinct().layout().len() * array.dtype().size()
            >= FEWEST_PIECES * piece_bytes(stream)
}

/// Pieces for arrays of this shape, whose largest elements have this size.
pub fn pieces(stream: &Stream, shape: &[usize], element_size: usize) -> Pieces {
    Pieces::new(shape, piece_bytes(stream) / element_size)
}

/// The array's axes, with the slowest in memory first.
pub fn memory_order(array: &DynArray) -> PerAxis<usize> {
    let mut order: PerAxis<_> = (0..array.rank()).collect();
    order.sort_by_key(|&axis| Reverse(array.layout().strides()[axis].unsigned_abs()));
    order
}

/// Whether the host would have to gather pieces of an array that could travel whole as it lies.
pub fn scatters(pieces: &Pieces, array: &DynArray) -> Result<bool> {
    let is_dense = |array: &DynArray| array.distinct().layout().is_dense();
    Ok(array.is_host() && is_dense(array) && !is_dense(&pieces.cut(array, 0)?))
}

/// Calls `work` with a stream and the number of each piece. It may hold `buffers` pieces on the device
/// at once. Where it runs out of memory, it must have changed nothing.
pub fn for_each(
    stream: &Stream,
    pieces: &Pieces,
    buffers: usize,
    work: impl Fn(&Stream, usize) -> Result<()> + Sync,
) -> Result<()> {
    // If there is no room for even one lane, that must show before any piece has been written.
    DynArray::empty(stream, &[buffers, piece_bytes(stream)], DType::U8)?;
    let (device, count) = (stream.device(), pieces.count());
    let (next, put_off, failure) = (AtomicUsize::new(0), Mutex::new(Vec::new()), Mutex::new(None));
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&number| number < count);
    let run_lane = |lane: &Stream| {
        lane.order_after(stream)?;
        while let Some(number) = take() {
            match work(lane, number) {
                // There is room for fewer lanes, so this one ends.
                Err(Error::OutOfMemory { .. }) => {
                    lock(&put_off).push(number);
                    break;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    };
    let lanes = if device.gpu().is_some() { count.min(StagingBuffers::MAX_THREADS) } else { 1 };
    threads::share_out(lanes, threads::TASK_ELEMENTS, &|_| {
        if let Err(error) =
            device.with_spare_stream(|lane| run_lane(lane).and(lane.finish_own(None)))
        {
            next.store(count, Ordering::Relaxed);
            lock(&failure).get_or_insert(error);
        }
    });
    if let Some(error) = lock(&failure).take() {
        return Err(error);
    }
    let put_off = std::mem::take(&mut *lock(&put_off));
    put_off.into_iter().chain(std::iter::from_fn(take)).try_for_each(|number| work(stream, number))
}
