//! Kernels that take shaped arrays, called as ordinary functions.

use ferrokern_sim::{Outputs, run};
use ferrokern_std::prelude::*;

use crate::launch::panic_of;

#[kernel]
fn transpose(x: View<u32, 2>, out: Output<u32, 2>) {
    for ([row, column], slot) in out.indexed() {
        *slot = x[[column, row]];
    }
}

#[kernel]
fn shares(x: View<u32, 2>, out: Rows<u32>, mut totals: PerRow<u32>) {
    for row in out {
        let x = x.row(row.index());
        let total = row.sum_of(x, |value| value);
        totals.set(&row, total);
        row.fill(x, |value| 100 * value / total);
    }
}

#[test]
fn an_output_has_a_shape() {
    let (x, mut out) = (View::new(&[1, 2, 3, 4, 5, 6], [2, 3]), [0; 6]);
    let outputs = Outputs::with_shape(&mut out, [3, 2]);
    run((1, 2), (2, 1), || transpose(x, outputs.get())).unwrap();
    assert_eq!(out, [1, 4, 2, 5, 3, 6]);
}

#[test]
fn rows_come_with_a_value_for_each() {
    let (x, mut out, mut totals) = (View::new(&[1, 3, 4, 1], [2, 2]), [0; 4], [0; 2]);
    let (rows, each) = (Outputs::with_shape(&mut out, [2, 2]), Outputs::new(&mut totals));
    run(2, 32, || shares(x, rows.rows(), each.per_row())).unwrap();
    assert_eq!((out, totals), ([25, 75, 80, 20], [4, 5]));
}

#[test]
fn threads_cannot_share_a_slice_out_in_two_ways() {
    let mut out = [0; 4];
    let outputs = Outputs::with_shape(&mut out, [2, 2]);
    let take = || match thread::index() {
        0 => outputs.get().len(),
        _ => outputs.rows().shape()[0],
    };
    let (_, message) = panic_of(run(1, 2, || _ = take()).unwrap_err());
    assert_eq!(message, "each thread of one launch may get its output once");
}

#[kernel]
fn triangles(sums: Groups<usize, 4>, marks: Scatter<bool>) {
    for group in sums {
        let sum = group.sum_of(0..group.index() + 1, |k| k);
        marks.set(sum, true);
        group.set(sum);
    }
}

#[test]
fn groups_and_a_scatter() {
    let launch = |block: u32| {
        let (mut sums, mut marks) = ([0; 3], [false; 4]);
        let (groups, scatter) = (Outputs::new(&mut sums), Outputs::new(&mut marks));
        run(1, block, || triangles(groups.groups(), scatter.scatter())).map(|()| (sums, marks))
    };
    assert_eq!(launch(9).unwrap(), ([0, 1, 3], [true, true, false, true]));
    let (_, message) = panic_of(launch(3).unwrap_err());
    assert_eq!(message, "a block is too small for a group of 4 lanes");
}
