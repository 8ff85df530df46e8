//! Has TMA fill the ring, for one work tile after another.

use ferrokern_std::hopper::Barrier;

use super::ring::{Cursor, Ring};
use super::{
    CONSUMERS, Job, LINE, Maps, Operand, OperandMap, SLAB, Shape, Tile, for_each_piece, rank,
};

impl Operand {
    /// How many of so many `slabs`, from `first` on, reach into the operand; and their bytes.
    #[inline(always)]
    fn inside<const ALONG_K: bool>(&self, first: u32, slabs: u32) -> (u32, u32) {
        let slabs = self.outer.saturating_sub(first).div_ceil(SLAB).min(slabs);
        (slabs, slabs * LINE * if ALONG_K { SLAB.min(self.outer) } else { SLAB })
    }
}

/// Loads the slab at a place along the outer axis, K and the batch, into so many `blocks`.
///
/// # Safety
/// The slab must be free in each of those blocks, and `filled` must expect its bytes there.
#[inline(always)]
unsafe fn load_slab<T, const ALONG_K: bool>(
    map: OperandMap<'_, T, ALONG_K>,
    [outer, k, batch]: [u32; 3],
    slab: *mut u8,
    filled: &Barrier,
    blocks: u32,
) {
    let corner = if ALONG_K { [batch, outer, k] } else { [batch, k, outer] }.map(u32::cast_signed);
    // SAFETY: the caller guarantees the slab and the barrier.
    unsafe {
        match blocks {
            1 => map.load(corner, slab.cast(), filled),
            _ => map.multicast(corner, slab.cast(), filled, (1 << blocks) - 1),
        }
    }
}

/// # Safety
/// One thread of each block calls this, once the ring is set up.
#[inline(always)]
pub unsafe fn produce<S: Shape, T, const A_ALONG_K: bool, const B_ALONG_K: bool>(
    (a, b): Maps<'_, T, A_ALONG_K, B_ALONG_K>,
    job: &Job,
    ring: &Ring<S>,
) {
    let Tile { n, cluster, .. } = S::TILE;
    let mut cursor = Cursor::default();
    for_each_piece::<S>(
        &job.tiling,
        #[inline(always)]
        |piece, row, column| {
            let (a_slabs, a_bytes) = job.a.inside::<A_ALONG_K>(row, CONSUMERS);
            let (b_slabs, b_bytes) = job.b.inside::<B_ALONG_K>(column, n / SLAB);
            let mut k = piece.k_start as u32;
            while k < piece.k_end as u32 {
                // SAFETY: the stage is free in the whole cluster, and the slabs that count are each
                // loaded once.
                unsafe {
                    let (stage, filled) = ring.start_filling(&mut cursor, a_bytes + b_bytes);
                    for slab in 0..CONSUMERS {
                        let place = [row + slab * SLAB, k, piece.batch * job.a.batch_step];
                        if slab < a_slabs {
                            load_slab(a, place, stage.a(slab), filled, 1);
                        }
                    }
                    for own in 0..(n / SLAB).div_ceil(cluster) {
                        let slab = own * cluster + rank::<S>();
                        let place = [column + slab * SLAB, k, piece.batch * job.b.batch_step];
                        if slab < b_slabs {
                            load_slab(b, place, stage.b(slab), filled, cluster);
                        }
                    }
                }
                k += SLAB;
            }
        },
    );
    if cluster > 1 {
        // SAFETY: every stage that was filled gets released.
        unsafe { ring.outlive_consumers(cursor) };
    }
}
