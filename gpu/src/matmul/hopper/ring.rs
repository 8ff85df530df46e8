//! The stages in shared memory, and the two barriers that guard each.
//!
//! `filled` ends a phase when a stage's bytes have all arrived. `released` ends one when every
//! consumer warp in the cluster is done with that stage, since a load may write to all its blocks.

use core::marker::PhantomData;

use ferrokern_std::hopper::Barrier;
use ferrokern_std::{shared, warp};

use super::{CONSUMERS, SLAB_BYTES, Shape, Tile, epilogue};

pub const fn barrier_bytes(tile: Tile) -> u32 {
    2 * tile.stages * size_of::<Barrier>() as u32
}

/// A role's place in the ring. It carries on from one piece to the next.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    stage: u32,
    /// The parity of the number of laps.
    parity: u32,
}

impl Cursor {
    #[inline(always)]
    pub fn advance<S: Shape>(&mut self) {
        self.stage += 1;
        if self.stage == S::TILE.stages {
            *self = Self { stage: 0, parity: self.parity ^ 1 };
        }
    }
}

/// One step of K: a slab of A for each consumer, then the slabs of B.
pub struct Stage(*mut u8);

impl Stage {
    #[inline(always)]
    pub fn a(&self, slab: u32) -> *mut u8 {
        self.0.wrapping_add((slab * SLAB_BYTES) as usize)
    }

    #[inline(always)]
    pub fn b(&self, slab: u32) -> *mut u8 {
        self.a(CONSUMERS + slab)
    }
}

/// Shared memory holds the stages, then the epilogue's buffers, then the barriers.
pub struct Ring<S>(*mut u8, PhantomData<S>);

impl<S: Shape> Ring<S> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(shared::dynamic_shared_mem(), PhantomData)
    }

    #[inline(always)]
    pub fn after_stages(&self) -> *mut u8 {
        self.stage(S::TILE.stages).0
    }

    #[inline(always)]
    fn stage(&self, stage: u32) -> Stage {
        Stage(self.0.wrapping_add((stage * S::TILE.stage_bytes()) as usize))
    }

    #[inline(always)]
    fn filled(&self, stage: u32) -> &Barrier {
        let barriers = self.after_stages().wrapping_add(epilogue::SHARED_BYTES as usize);
        // SAFETY: the launch's shared memory has room for two barriers per stage.
        unsafe { &*barriers.cast::<Barrier>().add(stage as usize) }
    }

    #[inline(always)]
    fn released(&self, stage: u32) -> &Barrier {
        self.filled(S::TILE.stages + stage)
    }

    /// # Safety
    /// One thread calls this, and the cluster synchronises before any other method.
    #[inline(always)]
    pub unsafe fn init(&self) {
        for stage in 0..S::TILE.stages {
            // SAFETY: the caller's promise.
            unsafe {
                self.filled(stage).init(1);
                self.released(stage).init(4 * CONSUMERS * S::TILE.cluster);
            }
        }
        Barrier::publish();
    }

    /// Waits until the cursor's stage is free, and moves the cursor on.
    ///
    /// # Safety
    /// Only the producer calls this. So many `bytes` must then be loaded, on the returned barrier.
    #[inline(always)]
    pub unsafe fn start_filling(&self, cursor: &mut Cursor, bytes: u32) -> (Stage, &Barrier) {
        let Cursor { stage, parity } = *cursor;
        cursor.advance::<S>();
        // SAFETY: the caller's promise. This waits for the lap before, so the first passes at once.
        unsafe {
            self.released(stage).wait(parity ^ 1);
            self.filled(stage).arrive_expecting(bytes);
        }
        (self.stage(stage), self.filled(stage))
    }

    /// Waits for the last releases, because a block must not end while another may signal it.
    ///
    /// # Safety
    /// Only the producer calls this, after its last stage.
    #[inline(always)]
    pub unsafe fn outlive_consumers(&self, mut cursor: Cursor) {
        for _ in 0..S::TILE.stages {
            // SAFETY: the caller's promise.
            unsafe { self.released(cursor.stage).wait(cursor.parity ^ 1) };
            cursor.advance::<S>();
        }
    }

    /// # Safety
    /// The producer must fill that stage.
    #[inline(always)]
    pub unsafe fn wait_filled(&self, cursor: Cursor) -> Stage {
        // SAFETY: the caller's promise.
        unsafe { self.filled(cursor.stage).wait(cursor.parity) };
        self.stage(cursor.stage)
    }

    /// # Safety
    /// Each consumer warp releases each stage once a lap, when it has no more use for it.
    #[inline(always)]
    pub unsafe fn release_if(&self, cursor: Cursor, condition: bool) {
        let (barrier, lane) = (self.released(cursor.stage), warp::lane_id());
        // Lane `i` speaks to block `i`.
        let condition = condition && lane < S::TILE.cluster;
        // SAFETY: the caller's promise.
        unsafe {
            match S::TILE.cluster {
                1 => barrier.arrive_if(condition),
                _ => barrier.arrive_in_block_if(lane, condition),
            }
        }
    }
}
