//! Each thread knows its place in the launch.

use ferrokern_abi::Dim3;
use ferrokern_std::thread;

use crate::launch::per_thread;

fn positions(extent: Dim3) -> impl Iterator<Item = Dim3> {
    let plane =
        move |z| (0..extent.y).flat_map(move |y| (0..extent.x).map(move |x| Dim3::new(x, y, z)));
    (0..extent.z).flat_map(plane)
}

#[test]
fn every_position_in_three_dimensions_runs_and_survives_a_barrier() {
    per_thread! {
        fn coordinates() -> [Dim3; 4] {
            thread::sync_threads();
            [thread::grid_dim(), thread::block_dim(), thread::block_idx(), thread::thread_idx()]
        }
    }
    let (grid, block) = (Dim3::new(2, 3, 4), Dim3::new(5, 7, 3));
    let expected: Vec<_> = positions(grid)
        .flat_map(|outer| positions(block).map(move |inner| [grid, block, outer, inner]))
        .collect();
    assert_eq!(coordinates(grid, block, 0).unwrap(), expected);
}

#[test]
fn index_1d_ignores_the_other_axes() {
    per_thread! {
        fn index() -> u32 { thread::index_1d() }
    }
    assert_eq!(index(2, Dim3::new(3, 2, 1), 0).unwrap(), [0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5]);
}
