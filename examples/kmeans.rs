//! One round of Lloyd's k-means is `assign`, `gather` and `recentre`. Points have `D` coordinates.

use ferrokern_std::atomic::{AtomicF32, AtomicU32, Ordering::Relaxed};
use ferrokern_std::prelude::*;
use ferrokern_std::tile;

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

/// The clusters that a block sums in shared memory. All blocks contend for the sums of any others.
const PRIVATE: usize = 64;

/// Adds each point to its cluster's `sums`, which has a row of `D` for each, and to its `counts`.
#[kernel(D = [4, 16, 64])]
pub fn gather<const D: usize>(
    points: &[[f32; D]],
    labels: &[u32],
    sums: &[AtomicF32],
    counts: &[AtomicU32],
) {
    assert!(points.len() == labels.len() && sums.len() == counts.len() * D);
    let points = View::new(points.as_flattened(), [points.len(), D]);
    let own_counts = Histogram::<PRIVATE>::new();
    let own_sums = Histogram::<{ PRIVATE * 64 }, f32>::new();
    for origin in tile::origins::<Shape2<128, D>, 2>(points.shape()) {
        let tile = Tile::<_, Shape2<128, D>>::load(points, origin, Edge::Zero);
        tile.indexed().for_each(|([point, axis], coordinate)| {
            let Some(&label) = labels.get(origin[0] + point) else { return };
            let (label, sum) = (label as usize, label as usize * D + axis);
            if label < PRIVATE {
                own_sums.add(sum, coordinate);
                if axis == 0 {
                    own_counts.count(label);
                }
            } else {
                sums[sum].fetch_add(coordinate, Relaxed);
                counts[label].fetch_add((axis == 0).into(), Relaxed);
            }
        });
    }
    own_sums.merge_into(sums);
    own_counts.merge_into(counts);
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
