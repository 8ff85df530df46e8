//! Chooses a tile size and a split of K, by a rough estimate of the time that each would take.

use ferrokern_gpu::matmul::Tiling;

use super::Stack;

/// Nanoseconds for a piece's start and its write to C.
const PIECE_COST: f64 = 1000.0;
/// Nanoseconds for the launches that sum the splits.
const SPLIT_COST: f64 = 5000.0;
/// Accumulators that are written and read back in a nanosecond.
const PARTIALS_RATE: f64 = 300.0;
/// The shortest part of K that is worth a piece.
const SHORTEST_SPLIT: usize = 256;

/// A kernel that could do the job.
pub struct Candidate<K> {
    pub kernel: K,
    /// The rows, columns and step of K of one piece.
    pub tile: [usize; 3],
    /// How many pieces run at once.
    pub slots: usize,
    /// Multiplications that one slot does in a nanosecond, on an H100. Only the ratios between
    /// candidates matter much, and those hold for other cards.
    pub rate: f64,
}

impl<K> Candidate<K> {
    /// The fastest cut for this kernel, and its estimated time.
    fn best_cut(&self, stack: &Stack<'_>) -> (Tiling, f64) {
        let [tile_m, tile_n, step] = self.tile;
        let (rows, columns) =
            (stack.a.outer.div_ceil(tile_m as u64), stack.b.outer.div_ceil(tile_n as u64));
        let tiles = stack.len * (rows * columns) as usize;
        let cut = |splits: usize| {
            let k_share = stack.k.div_ceil(splits).next_multiple_of(step);
            let splits = stack.k.div_ceil(k_share);
            let pieces = tiles * splits;
            let area = (tile_m * tile_n) as f64;
            let mut time = pieces.div_ceil(self.slots) as f64
                * (area * k_share as f64 / self.rate + PIECE_COST);
            if splits > 1 {
                time += SPLIT_COST + pieces as f64 * area / PARTIALS_RATE;
            }
            let tiling = Tiling {
                rows: rows as u32,
                columns: columns as u32,
                splits: splits as u32,
                pieces: pieces as u32,
                k_share: k_share as u64,
                k: stack.k as u64,
            };
            (tiling, time)
        };
        let (whole, split) =
            (cut(1), cut((self.slots / tiles).min(stack.k / SHORTEST_SPLIT).max(1)));
        if split.1 < whole.1 { split } else { whole }
    }
}

/// The fastest of `candidates`, of which there is at least one.
pub fn choose<K>(
    stack: &Stack<'_>,
    candidates: impl Iterator<Item = Candidate<K>>,
) -> (Candidate<K>, Tiling) {
    let cuts = candidates.map(|candidate| (candidate.best_cut(stack), candidate));
    let best = cuts.min_by(|((_, a), _), ((_, b), _)| a.total_cmp(b));
    let ((tiling, _), candidate) = best.expect("every dtype has a kernel");
    (candidate, tiling)
}
