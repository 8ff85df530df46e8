//! Every method of `Rows`, `Row` and `PerRow`.
//!
//! Without `max_block_threads`, some would take too many registers for the largest block.

use ferrokern_std::atomic::{AtomicU32, Ordering};
use ferrokern_std::prelude::*;

/// Subtracts each row's largest value.
#[kernel(T = [f16, bf16, f32, f64], max_block_threads = 1024)]
pub fn lower<T: Float>(x: View<T, 2>, out: Rows<T>, mut sums: PerRow<T>, mut tops: PerRow<T>) {
    for row in out {
        let x = x.row(row.index());
        let (sum, top) = (row.sum_of(x, T::widen), row.max_of(x, T::widen));
        sums.set(&row, T::narrow(sum));
        tops.set(&row, T::narrow(top));
        row.fill(x, |value| T::narrow(value.widen() - top));
    }
}

/// As `lower`, but in place, and with each thread's share worked out here.
#[kernel]
pub fn lower_in_place(out: Rows<f32>, mut sums: PerRow<f32>, mut tops: PerRow<f32>) {
    for mut row in out {
        let (mut sum, mut top) = (0.0, f32::NEG_INFINITY);
        for (_, value) in row.iter_mut() {
            (sum, top) = (sum + *value, GpuFloat::maximum(top, *value));
        }
        let (sum, top) = (row.sum(sum), row.max(top));
        sums.set(&row, sum);
        tops.set(&row, top);
        for (_, value) in row {
            *value -= top;
        }
    }
}

/// Fills each row with the first column of its smallest value.
#[kernel]
pub fn spread_argmin(x: View<i32, 2>, columns: &[u32], out: Rows<u32>) {
    for row in out {
        let own = row.fold((x.row(row.index()), columns), (i32::MAX, u32::MAX), Ord::min);
        let (_, column) = row.reduce(own, Ord::min);
        row.fill(columns, |_| column);
    }
}

/// The inputs' items have different sizes, so each has an alignment of its own.
#[kernel]
pub fn combine(
    x: View<f32, 2>,
    scales: &[u8],
    shifts: View<f64, 1>,
    pairs: &[[i16; 2]],
    out: Rows<f64>,
) {
    for row in out {
        let x = x.row(row.index());
        let total = row.sum_of((x, scales, shifts), |(x, scale, shift)| {
            f64::from(x) * f64::from(scale) + shift
        });
        row.fill((x, scales, shifts, pairs), |(x, scale, shift, [a, b])| {
            total + f64::from(x) * f64::from(scale) + shift + f64::from(a - b)
        });
    }
}

#[kernel]
pub fn copy_pixels(x: View<[u8; 3], 2>, out: Rows<[u8; 3]>) {
    for row in out {
        let x = x.row(row.index());
        row.fill(x, |pixel| pixel);
    }
}

/// Calls the method that `which` picks.
#[kernel]
pub fn read_with(which: u32, first: &[f32], second: &[f32], out: Rows<f32>) {
    let both = (first, second);
    for row in out {
        match which {
            0 => _ = row.sum_of(both, |(a, b)| a + b),
            1 => _ = row.max_of(both, |(a, b)| a + b),
            2 => _ = row.fold(both, 0.0, |sum, (a, b)| sum + a + b),
            _ => row.fill(both, |(a, b)| a + b),
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Flag {
    is_set: u8,
}

macro_rules! descriptions {
    ($($name:ident: $item:ty;)*) => {$(
        #[kernel]
        pub fn $name(out: Rows<$item>, mut facts: PerRow<[usize; 5]>) {
            let [count, len] = out.shape();
            for row in out {
                facts.set(&row, [count, len, row.index(), row.len(), row.is_empty().into()]);
            }
        }
    )*};
}

descriptions! {
    describe: f32;
    describe_flags: Flag;
}

/// Adds the thread's number, from one, to `signatures` for each of its elements, and sets them to
/// one. The threads of a block take turns at the `ways` of doing so.
#[kernel(T = [u8, u32], max_block_threads = 1024)]
pub fn sign<T: Plain + From<u8>>(
    ways: &[u8],
    columns: &[usize],
    out: Rows<T>,
    signatures: &[AtomicU32],
) {
    let rank = thread::index();
    for mut row in out {
        let start = row.index() * row.len();
        let sign = |column: usize| {
            signatures[start + column].fetch_add(rank + 1, Ordering::Relaxed);
            T::from(1)
        };
        match ways[rank as usize % ways.len()] {
            0 => row.into_iter().for_each(|(column, slot)| *slot = sign(column)),
            1 => row.columns().zip(row.iter_mut()).for_each(|(at, (_, slot))| *slot = sign(at)),
            _ => row.fill(columns, sign),
        }
    }
}

/// Every thread offers its own number, for the rows of both arrays.
#[kernel]
pub fn offer(narrow: Rows<u8>, wide: Rows<f64>, mut winners: PerRow<u32>) {
    for row in narrow {
        winners.set(&row, thread::index());
    }
    for row in wide {
        winners.set(&row, thread::index());
    }
}

#[kernel]
pub fn disagree(out: Rows<f32>) {
    for row in out {
        if thread::thread_idx_x() < 32 {
            row.sum(1_u8);
        } else {
            row.max(1.0_f64);
        }
    }
}

#[kernel]
pub fn totals(source: View<f32, 2>, mut sums: PerRow<f32>) {
    for row in sums.rows(source.shape()[1]) {
        let sum = row.sum_of(source.row(row.index()), |value| value);
        sums.set(&row, sum);
    }
}
