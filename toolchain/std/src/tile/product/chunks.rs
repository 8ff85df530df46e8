//! Fills a stage without TMA: each thread of the producer copies its share, 16 bytes at a time.

use ferrokern_abi::pipeline::WARPGROUP;

use super::current;
use super::stage::{Geometry, Staged};
use crate::ampere::copy;
use crate::entry::unrolled;
use crate::{platform, vector};

/// The bytes that a thread copies at a time.
pub const CHUNK: usize = 16;
/// A thread starts this many copies in a row. They share a queue with the consumers' `ldmatrix`, so a longer
/// burst would leave the tensor cores without operands.
const BURST: usize = 2;

/// Copies one thread's chunks of a tile, or of one of the `PARTS` from which it is stacked. Those of
/// neighbouring threads make up rows of a box.
///
/// # Safety
/// The stage must be free, and the last coordinate a multiple of a chunk.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), inline(never))]
pub unsafe fn copy_share<T, const N: usize, const R: usize, const C: usize, const PARTS: usize>(
    array: &Staged<T, N>,
    thread: usize,
    origin: [isize; N],
    stage: *mut u8,
    is_async: bool,
) {
    let (geometry, Staged { shape, strides, .. }) = (const { Geometry::of::<T>(R, C) }, *array);
    let (height, across) = (R / PARTS, geometry.width / CHUNK);
    let (row, byte, down) =
        (thread % WARPGROUP / across, thread % across * CHUNK, WARPGROUP / across);
    let has_matrix = (0..N - 2).all(|axis| origin[axis].cast_unsigned() < shape[axis]);
    let rows = if has_matrix { shape[N - 2] } else { 0 };
    let first = array.address(origin).cast::<u8>().wrapping_add(byte);
    let target = stage.wrapping_add(geometry.locate(row, byte) as usize);
    let first = first.wrapping_offset(strides[N - 2].wrapping_mul(row as isize));
    let step = strides[N - 2].wrapping_mul(down as isize);
    let has_row = |pass: usize| height.is_multiple_of(down) || row + pass * down < height;
    let target = |pass: usize, part: usize| {
        target.wrapping_add(geometry.unswizzled(pass * down, part * geometry.width) as usize)
    };
    let [top, left] = [origin[N - 2], origin[N - 1]].map(isize::cast_unsigned);

    // Each instruction here delays a warp that multiplies, so a tile that is not clipped has its own path.
    if is_async && (rows.saturating_sub(top) >= height) & (shape[N - 1].saturating_sub(left) >= C) {
        let mut source = first;
        for pass in unrolled(0..height.div_ceil(down)) {
            for part in unrolled(0..geometry.boxes) {
                if has_row(pass) {
                    // SAFETY: the target is this thread's chunk of a free stage. The whole tile is in the
                    // array, whose rows are aligned to a chunk.
                    unsafe {
                        let source = source.add(part * geometry.width);
                        copy::start::<16>(target(pass, part), source, CHUNK as u32);
                    }
                }
                if (pass * geometry.boxes + part + 1).is_multiple_of(BURST) {
                    current::give_way();
                }
            }
            source = platform::computed(source.wrapping_offset(step));
        }
        return;
    }
    for part in 0..platform::hide_counter(geometry.boxes) {
        platform::keep_rolled();
        let items = (part * geometry.width + byte) / size_of::<T>();
        let rest = shape[N - 1].saturating_sub(left.wrapping_add(items));
        let bytes = (rest.min(CHUNK / size_of::<T>()) * size_of::<T>()) as u32;
        for pass in 0..platform::hide_counter(height.div_ceil(down)) {
            let readable = if top.wrapping_add(row + pass * down) < rows { bytes } else { 0 };
            let source = first.wrapping_offset(step.wrapping_mul(pass as isize));
            let source = source.wrapping_add(part * geometry.width);
            // SAFETY: the target is this thread's chunk of a free stage. The readable bytes are in the
            // array, whose rows are aligned to a chunk.
            unsafe {
                match (has_row(pass), is_async) {
                    (false, _) => {}
                    (true, true) => copy::start::<16>(target(pass, part), source, readable),
                    (true, false) => copy_chunk(target(pass, part), source, readable),
                }
            }
        }
    }
}

/// Copies the `readable` bytes of a chunk, and makes the rest zeros.
///
/// # Safety
/// As for [`copy::start`].
#[inline(always)]
unsafe fn copy_chunk(target: *mut u8, source: *const u8, readable: u32) {
    let is_whole = readable == CHUNK as u32;
    // SAFETY: the caller guarantees an aligned target, and `readable` aligned bytes at the source.
    unsafe {
        vector::store::<u32, 4>(
            target.cast(),
            if is_whole { vector::load(source.cast()) } else { [0; 4] },
        );
        if !is_whole {
            target.copy_from_nonoverlapping(source, readable as usize);
        }
    }
}
