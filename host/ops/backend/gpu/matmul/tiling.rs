//! Chooses a tile size and a split of K, by a rough estimate of the time that each would take.

use ferrokern_gpu::matmul::Tiling;

use super::Stack;

/// Nanoseconds for a work tile's start and its write to C.
const WORK_TILE_COST: f64 = 1000.0;
/// Nanoseconds for the launch that sums the splits.
const SPLIT_COST: f64 = 4000.0;
/// Accumulators that are written and read back in a nanosecond.
const PARTIALS_RATE: f64 = 300.0;
/// The shortest part of K that is worth a work tile.
const SHORTEST_SPLIT: usize = 256;

/// A kernel that could do the job.
pub struct Candidate<K> {
    pub kernel: K,
    /// The rows, columns and step of K of one work tile.
    pub tile: [usize; 3],
    /// The multiprocessors, or the clusters of them, that share the work tiles.
    pub slots: usize,
    /// Multiplications that one slot does in a nanosecond, on an H100: with one work tile, and with
    /// several, which may hide each other's waits. Only the ratios between candidates matter much,
    /// and those hold for other cards.
    pub rates: [f64; 2],
}

impl<K> Candidate<K> {
    fn tiles(&self, stack: &Stack<'_>) -> (u64, u64) {
        (stack.a.outer.div_ceil(self.tile[0] as u64), stack.b.outer.div_ceil(self.tile[1] as u64))
    }

    /// The tiling with about this many `splits` of K, and its estimated time.
    fn tiling(&self, stack: &Stack<'_>, splits: usize) -> (Tiling, f64) {
        let ([tile_m, tile_n, step], (rows, columns)) = (self.tile, self.tiles(stack));
        let k_share = stack.k.div_ceil(splits).next_multiple_of(step);
        let splits = stack.k.div_ceil(k_share);
        let (pieces, area) =
            (stack.len * (rows * columns) as usize * splits, (tile_m * tile_n) as f64);
        let rate = self.rates[usize::from(pieces > self.slots)];
        let mut time =
            pieces.div_ceil(self.slots) as f64 * (area * k_share as f64 / rate + WORK_TILE_COST);
        if splits > 1 {
            time += SPLIT_COST + pieces as f64 * area / PARTIALS_RATE;
        }
        let (rows, columns, splits, pieces) =
            (rows as u32, columns as u32, splits as u32, pieces as u32);
        (Tiling { rows, columns, splits, pieces, k_share: k_share as u64, k: stack.k as u64 }, time)
    }

    fn best_tiling(&self, stack: &Stack<'_>, may_split: bool) -> (Tiling, f64) {
        let (rows, columns) = self.tiles(stack);
        let (tiles, most) = (stack.len * (rows * columns) as usize, stack.k / SHORTEST_SPLIT);
        let splits = [1, 2].map(|each| (each * self.slots / tiles).min(most));
        let tilings = splits.into_iter().filter(|&splits| may_split && splits > 1);
        let faster = |a: (Tiling, f64), b: (Tiling, f64)| if b.1 < a.1 { b } else { a };
        tilings.map(|splits| self.tiling(stack, splits)).fold(self.tiling(stack, 1), faster)
    }
}

/// The fastest of `candidates`, of which there is at least one, with its tiling and estimated time.
pub fn choose<K>(
    stack: &Stack<'_>,
    candidates: impl Iterator<Item = Candidate<K>>,
    may_split: bool,
) -> (Candidate<K>, Tiling, f64) {
    let tilings = candidates.map(|candidate| (candidate.best_tiling(stack, may_split), candidate));
    let best = tilings.min_by(|((_, a), _), ((_, b), _)| a.total_cmp(b));
    let ((tiling, time), candidate) = best.expect("every dtype has a kernel");
    (candidate, tiling, time)
}
