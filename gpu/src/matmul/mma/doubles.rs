//! Panels of `f64`. Elements are copied one by one, so any strides will do.
//!
//! A line is one row of A or column of B. Its elements are shuffled by the line's number, so that
//! half a warp covers all banks, whether it takes 16 of one line, 4 of 4, 2 of 8 or 1 of 16.

use ferrokern_std::ampere::copy;
use ferrokern_std::{thread, warp};

use super::LINE;
use super::panel::{self, Window};
use crate::matmul::fragments::BAND;

const ELEMENT: u32 = 8;
const PER_LINE: u32 = LINE / ELEMENT;

pub struct Panel {
    /// The thread's first element: its place in the window, in the next step in global memory, and
    /// in the panel.
    outer: u32,
    k: u32,
    source: *const u8,
    target: u32,
    /// This lane's first word of the first band and part.
    fragment: u32,
}

/// Where an element lies in the panel. If two positions share no bits, the place of their sum is
/// the exclusive or of their places.
#[inline(always)]
fn place(outer: u32, k: u32) -> u32 {
    let shuffle = (outer & 3) << 2 | (outer & 4) >> 1 | (outer & 8) >> 3;
    outer * LINE + (k ^ shuffle) * ELEMENT
}

/// The element so many lines and values of K on from the one at `first`. The split keeps the lines
/// a constant offset for the instruction.
#[inline(always)]
fn moved(panel: *const u8, first: u32, outer: u32, k: u32) -> *mut u8 {
    let in_line = first ^ (place(outer, k) % LINE);
    panel.wrapping_add(in_line as usize).wrapping_add((outer * LINE) as usize).cast_mut()
}

impl panel::Panel for Panel {
    type Word = f64;
    const CHUNK: u32 = ELEMENT;
    const PARTS: u32 = PER_LINE / 8;

    #[inline(always)]
    fn new(window: &Window<'_>) -> Self {
        let (thread, lane, operand) = (thread::thread_idx_x(), warp::lane_id(), window.operand);
        let lines = window.threads / PER_LINE;
        let (outer, k) = match operand.along_k() {
            true => (thread / PER_LINE, thread % PER_LINE),
            false => (thread % lines, thread / lines),
        };
        let distance = i64::from(outer) * operand.outer_stride + i64::from(k) * operand.k_stride;
        Self {
            outer,
            k,
            source: window.origin.wrapping_offset(distance as isize),
            target: place(outer, k),
            fragment: place(window.warp_start + lane / 4, lane % 4),
        }
    }

    #[inline(always)]
    unsafe fn copy(&self, window: &Window<'_>, panel: *mut u8, index: u32, k_room: u32) {
        let outer = index * window.threads / PER_LINE;
        let is_inside = self.outer + outer < window.inside && self.k < k_room;
        // SAFETY: the threads' elements tile the panel, and only those inside the matrix are read.
        unsafe {
            copy::start::<ELEMENT>(
                moved(panel, self.target, outer, 0),
                self.source.wrapping_offset(outer as isize * window.operand.outer_stride as isize),
                if is_inside { ELEMENT } else { 0 },
            );
        }
    }

    #[inline(always)]
    fn advance(&mut self, window: &Window<'_>) {
        let step = PER_LINE as isize * window.operand.k_stride as isize;
        self.source = self.source.wrapping_offset(step);
    }

    #[inline(always)]
    unsafe fn band(&self, window: &Window<'_>, panel: *const u8, band: u32, part: u32) -> [f64; 4] {
        let mut words = [0.0; 4];
        for i in 0..4 {
            let (down, right) = if window.is_left { (i % 2, i / 2) } else { (i / 2, i % 2) };
            let (outer, k) = (band * BAND + down * 8, part * 8 + right * 4);
            // SAFETY: the caller's promise, and the band is inside the panel.
            words[i as usize] =
                unsafe { moved(panel, self.fragment, outer, k).cast::<f64>().read() };
        }
        words
    }
}
