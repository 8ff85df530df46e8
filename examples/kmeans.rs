//! One round of Lloyd's k-means is `assign`, `gather` and `recentre`. Points have `D` coordinates.

use ferrokern_std::atomic::{AtomicF32, AtomicU32, Ordering::Relaxed};
use ferrokern_std::prelude::*;

/// Finds each point's nearest centre, and the square of the distance to it.
#[kernel(D = [4, 16, 64])]
pub fn assign<const D: usize>(
    points: &[Aligned<[f32; D]>],
    centres: &[Aligned<[f32; D]>],
    labels: Output<u32>,
    distances: Output<f32>,
) {
    assert_eq!(points.len(), labels.len());
    for (i, (label, distance)) in labels.zip(distances) {
        let Aligned(point) = points[i];
        let mut nearest = (0, f32::INFINITY);
        for (number, &Aligned(centre)) in (0..).zip(centres) {
            let pairs = point.iter().zip(&centre);
            let square = pairs.fold(0.0, |sum, (a, b)| (a - b).mul_add(a - b, sum));
            if square < nearest.1 {
                nearest = (number, square);
            }
        }
        (*label, *distance) = nearest;
    }
}

/// Adds each point to its cluster's `sums` and `counts`. Any grid will do.
#[kernel(D = [4, 16, 64])]
pub fn gather<const D: usize>(
    points: &[[f32; D]],
    labels: &[u32],
    sums: &[[AtomicF32; D]],
    counts: &[AtomicU32],
) {
    // Neighbouring threads take neighbouring coordinates, so that their additions travel together.
    for i in thread::grid_stride(points.len() * D) {
        let (point, axis) = (i / D, i % D);
        let label = labels[point] as usize;
        sums[label][axis].fetch_add(points[point][axis], Relaxed);
        if axis == 0 {
            counts[label].fetch_add(1, Relaxed);
        }
    }
}

/// Moves each centre to the mean of its points, if it has any.
#[kernel]
pub fn recentre(sums: View<f32, 2>, counts: &[u32], centres: Output<f32, 2>) {
    assert_eq!(sums.shape(), centres.shape());
    for ([cluster, axis], coordinate) in centres.indexed() {
        if counts[cluster] > 0 {
            *coordinate = sums[[cluster, axis]] / counts[cluster] as f32;
        }
    }
}
