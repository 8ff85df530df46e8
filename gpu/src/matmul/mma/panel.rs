//! What the pipeline asks of an operand, whatever its type.

use ferrokern_std::{Plain, shared, thread, warp};

use super::{LINE, Tile};
use crate::matmul::fragments::{BAND, MAX_BANDS};
use crate::matmul::{Operand, Piece};

/// Which part of an operand a [`Panel`] holds.
pub struct Window<'a> {
    pub operand: &'a Operand,
    /// Its first element in the first step.
    pub origin: *const u8,
    /// Its length along the outer axis, and how much of that lies inside the matrix.
    pub len: u32,
    pub inside: u32,
    /// Where this warp's bands start.
    pub warp_start: u32,
    /// The threads that copy it.
    pub threads: u32,
    /// Whether it is of A, which tensor cores take in another order than B.
    pub is_left: bool,
}

impl<'a> Window<'a> {
    /// `side` is 0 for A, and 1 for B.
    #[inline(always)]
    fn new(tile: Tile, side: usize, operand: &'a Operand, piece: &Piece) -> Self {
        let warp = thread::thread_idx_x() / warp::WARP_SIZE;
        let (len, warp) = [(tile.m, warp / tile.warps[1]), (tile.n, warp % tile.warps[1])][side];
        let first = u64::from([piece.row, piece.column][side]) * u64::from(len);
        Self {
            operand,
            origin: operand.at(piece.batch, first, piece.k_start),
            len,
            inside: (operand.outer - first).min(len.into()) as u32,
            warp_start: warp * tile.share()[side],
            threads: tile.threads(),
            is_left: side == 0,
        }
    }
}

/// One thread's part in an operand's way from global memory, through a stage, into registers.
pub trait Panel {
    /// What a register holds.
    type Word: Plain;
    /// The bytes in one copy.
    const CHUNK: u32;
    /// How many products of tensor cores a step takes, one after another.
    const PARTS: u32;

    fn new(window: &Window<'_>) -> Self;

    /// Starts this thread's copy number `index` for the step that has `k_room` elements of K. What
    /// lies outside the matrix becomes zero.
    ///
    /// # Safety
    /// `k_room` must be true of the operand, and no thread be using `panel`.
    unsafe fn copy(&self, window: &Window<'_>, panel: *mut u8, index: u32, k_room: u32);

    /// Moves on to the next step in global memory.
    fn advance(&mut self, window: &Window<'_>);

    /// One of the warp's bands, for one part of the step: the four words of A, or two for each
    /// half of a band of B.
    ///
    /// # Safety
    /// The whole warp must make this call, when `panel` is filled.
    unsafe fn band(
        &self,
        window: &Window<'_>,
        panel: *const u8,
        band: u32,
        part: u32,
    ) -> [Self::Word; 4];
}

/// A panel, with its window and its place in a stage.
pub struct Side<'a, P> {
    panel: P,
    pub window: Window<'a>,
    offset: u32,
    pub bands: usize,
}

impl<'a, P: Panel> Side<'a, P> {
    #[inline(always)]
    pub fn new(tile: Tile, side: usize, operand: &'a Operand, piece: &Piece) -> Self {
        let window = Window::new(tile, side, operand, piece);
        let (offset, bands) = (side as u32 * tile.m * LINE, (tile.share()[side] / BAND) as usize);
        Self { panel: P::new(&window), window, offset, bands }
    }

    /// Starts the copies that go with one part of a step. The last part has none, and moves on.
    ///
    /// # Safety
    /// As for [`Panel::copy`].
    #[inline(always)]
    pub unsafe fn copy(&mut self, stage: u32, part: u32, k_room: u32) {
        let copies = self.window.len * LINE / P::CHUNK / self.window.threads;
        for index in 0..copies {
            if index * (P::PARTS - 1) / copies == part {
                // SAFETY: the caller's promise.
                unsafe { self.panel.copy(&self.window, self.in_stage(stage), index, k_room) };
            }
        }
        if part == P::PARTS - 1 {
            self.panel.advance(&self.window);
        }
    }

    /// # Safety
    /// As for [`Panel::band`].
    #[inline(always)]
    pub unsafe fn bands(&self, stage: u32, part: u32) -> [[P::Word; 4]; MAX_BANDS] {
        // SAFETY: any bits are a valid word, and the caller's promise.
        unsafe {
            let mut all: [[P::Word; 4]; MAX_BANDS] = core::mem::zeroed();
            for band in 0..self.bands.min(MAX_BANDS) {
                all[band] = self.panel.band(&self.window, self.in_stage(stage), band as u32, part);
            }
            all
        }
    }

    /// `stage` is an offset in bytes.
    #[inline(always)]
    fn in_stage(&self, stage: u32) -> *mut u8 {
        shared::dynamic_shared_mem::<u8>().wrapping_add((stage + self.offset) as usize)
    }
}
