//! Panels of 16-bit floats, which keep the direction that they have in global memory.
//!
//! Along K, a line is one row of A or column of B. Otherwise it is 64 of them at one value of K,
//! and the 64 lines of a step make a *slab*. Chunk `c` of line `l` lies at `c ^ (l % 8)`, so that
//! the same chunk of eight lines covers all banks.

use ferrokern_std::ampere::{copy, mma};
use ferrokern_std::{thread, warp};

use super::LINE;
use super::panel::{self, Window};
use crate::matmul::fragments::BAND;

const ELEMENT: u32 = 2;
const CHUNK: u32 = 16;
const PER_CHUNK: u32 = CHUNK / ELEMENT;
const PER_LINE: u32 = LINE / ELEMENT;
const CHUNKS: u32 = LINE / CHUNK;

pub struct Panel<const ALONG_K: bool> {
    /// The thread's first chunk: its place in the window, in the next step in global memory, and
    /// in the panel.
    outer: u32,
    k: u32,
    source: *const u8,
    target: u32,
    /// The chunk that this lane names for the first band and part.
    fragment: u32,
}

impl<const ALONG_K: bool> Panel<ALONG_K> {
    /// Where the chunk that starts at these elements lies in the panel.
    #[inline(always)]
    fn place(outer: u32, k: u32) -> u32 {
        let (line, along) = match ALONG_K {
            true => (outer, k),
            false => (outer / PER_LINE * PER_LINE + k, outer % PER_LINE),
        };
        line * LINE + ((along / PER_CHUNK) ^ (line % 8)) * CHUNK
    }

    /// The bytes that so many elements along each axis are in global memory.
    #[inline(always)]
    fn distance(window: &Window<'_>, outer: u32, k: u32) -> isize {
        let (lines, stride, along) = match ALONG_K {
            true => (outer, window.operand.outer_stride, k),
            false => (k, window.operand.k_stride, outer),
        };
        (i64::from(lines) * stride + i64::from(along * ELEMENT)) as isize
    }
}

impl<const ALONG_K: bool> panel::Panel for Panel<ALONG_K> {
    type Word = u32;
    const CHUNK: u32 = CHUNK;
    const PARTS: u32 = PER_LINE / 16;

    #[inline(always)]
    fn new(window: &Window<'_>) -> Self {
        let (thread, lane) = (thread::thread_idx_x(), warp::lane_id());
        let (line, along) = (thread / CHUNKS, thread % CHUNKS * PER_CHUNK);
        let (outer, k) = if ALONG_K { (line, along) } else { (along, line) };

        // Eight lanes name the lines of each quarter of a band and part.
        let (first, second) = (lane / 8 % 2 * 8, lane / 16 * 8);
        let (down, right) = if window.is_left { (first, second) } else { (second, first) };
        let (down, right) =
            if ALONG_K { (down + lane % 8, right) } else { (down, right + lane % 8) };
        Self {
            outer,
            k,
            source: window.origin.wrapping_offset(Self::distance(window, outer, k)),
            target: Self::place(outer, k),
            fragment: Self::place(window.warp_start + down, right),
        }
    }

    #[inline(always)]
    unsafe fn copy(&self, window: &Window<'_>, panel: *mut u8, index: u32, k_room: u32) {
        let line = index * window.threads / CHUNKS;
        let (outer, k) = match ALONG_K {
            true => (line, 0),
            false => (line / PER_LINE * PER_LINE, line % PER_LINE),
        };
        let outer_room = window.inside as i32 - self.outer as i32 - outer as i32;
        let k_room = k_room as i32 - self.k as i32 - k as i32;
        let (along, across) = if ALONG_K { (k_room, outer_room) } else { (outer_room, k_room) };
        let count = if across > 0 { along.clamp(0, PER_CHUNK as i32) as u32 } else { 0 };
        // SAFETY: the threads' chunks tile the panel, and `count` elements are inside the matrix.
        unsafe {
            copy::start::<CHUNK>(
                panel.add(self.target as usize).add((line * LINE) as usize),
                self.source.wrapping_offset(Self::distance(window, outer, k)),
                count * ELEMENT,
            );
        }
    }

    #[inline(always)]
    fn advance(&mut self, window: &Window<'_>) {
        self.source = self.source.wrapping_offset(Self::distance(window, 0, PER_LINE));
    }

    #[inline(always)]
    unsafe fn band(&self, _: &Window<'_>, panel: *const u8, band: u32, part: u32) -> [u32; 4] {
        // A warp's bands lie in one slab, so one of the two moves along a line, and one across.
        let (along, lines) = if ALONG_K { (part, band) } else { (band, part) };
        let in_line = self.fragment ^ (along * BAND * ELEMENT);
        // SAFETY: the caller's promise, and the band is inside the panel.
        unsafe {
            let row = panel.add(in_line as usize).add((lines * BAND * LINE) as usize);
            if ALONG_K { mma::load_matrices::<false>(row) } else { mma::load_matrices::<true>(row) }
        }
    }
}
