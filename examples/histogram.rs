use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::prelude::*;

/// Counts `samples` in equal bins from `low` up to `high`, and ignores those outside.
#[kernel]
pub fn histogram(samples: &[f32], low: f32, high: f32, bins: &[AtomicU32]) {
    let width = (high - low) / bins.len() as f32;
    for i in thread::grid_stride(samples.len()) {
        if (low..high).contains(&samples[i]) {
            // Rounding can carry a sample just below `high` past the last bin.
            let bin = (((samples[i] - low) / width) as usize).min(bins.len() - 1);
            bins[bin].fetch_add(1, Ordering::Relaxed);
        }
    }
}
