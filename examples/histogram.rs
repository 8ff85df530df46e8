//! Counts samples in equal bins. Each block counts in shared memory, and adds to the result only once.

use ferrokern_std::atomic::AtomicU32;
use ferrokern_std::prelude::*;
use ferrokern_std::tile;

const MOST_BINS: usize = 1024;
type Samples = Shape1<4096>;

/// Counts `samples` in equal bins from `low` up to `high`, and ignores those outside.
#[kernel]
pub fn histogram(samples: &[f32], low: f32, high: f32, bins: &[AtomicU32]) {
    assert!((1..=MOST_BINS).contains(&bins.len()), "there must be from 1 to 1024 bins");
    let (scale, last) = (bins.len() as f32 / (high - low), bins.len() as u32 - 1);
    let counts = Histogram::<MOST_BINS>::new();
    for origin in tile::origins::<Samples, 1>([samples.len()]) {
        Tile::<_, Samples>::load(samples, origin, Edge::Fill(f32::NAN)).for_each(|sample| {
            if (low..high).contains(&sample) {
                // Rounding can carry a sample just below `high` past the last bin.
                counts.count((((sample - low) * scale) as u32).min(last) as usize);
            }
        });
    }
    counts.merge_into(bins);
}
