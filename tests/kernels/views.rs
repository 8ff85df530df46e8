//! Every way to read a `View`, and to walk `Output`s of several axes.

use ferrokern_std::prelude::*;

#[kernel(N = [1, 2, 3, 4])]
pub fn copy<const N: usize>(source: View<f32, N>, target: Output<f32, N>) {
    for (index, slot) in target.indexed() {
        *slot = source[index];
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Particle {
    kind: u8,
    position: f64,
}

macro_rules! copies {
    ($($name:ident: $item:ty;)*) => {$(
        #[kernel]
        pub fn $name(source: View<$item, 2>, target: Output<$item, 2>) {
            for (index, slot) in target.indexed() {
                *slot = source[index];
            }
        }
    )*};
}

copies! {
    copy_numbers: f32;
    copy_pixels: [u8; 3];
    copy_particles: Particle;
    copy_vectors: Aligned<[f32; 4]>;
}

#[kernel]
pub fn reverse_each_vector(source: &[Aligned<[f32; 4]>], target: Output<Aligned<[f32; 4]>>) {
    for (i, slot) in target {
        let [a, b, c, d] = *source[i];
        **slot = [d, c, b, a];
    }
}

#[kernel]
pub fn describe(source: View<f32, 2>, target: Output<[usize; 4]>) {
    let [rows, columns] = source.shape();
    for (_, slot) in target {
        *slot = [rows, columns, source.len(), source.is_empty().into()];
    }
}

/// Where each element of `source` lies, counted from the start of `buffer`.
#[kernel]
pub fn offsets(buffer: &[f32], source: View<f32, 2>, target: Output<usize, 2>) {
    for (index, slot) in target.indexed() {
        let address = core::ptr::from_ref(&source[index]).addr();
        *slot = address.wrapping_sub(buffer.as_ptr().addr()) / size_of::<f32>();
    }
}

#[kernel]
pub fn index(source: View<f32, 3>, indices: &[[usize; 3]], target: Output<f32>) {
    for (i, slot) in target {
        *slot = source[indices[i]];
    }
}

/// Writes -1 where there is no element.
#[kernel]
pub fn get(source: View<f32, 3>, indices: &[[usize; 3]], target: Output<f32>) {
    for (i, slot) in target {
        *slot = source.get(indices[i]).copied().unwrap_or(-1.0);
    }
}

#[kernel]
pub fn neighbour(
    source: View<f32, 3>,
    from: [usize; 3],
    offsets: &[[i32; 3]],
    target: Output<f32>,
) {
    for (i, slot) in target {
        *slot = *source.neighbour(from, offsets[i]);
    }
}

#[kernel]
pub fn neighbour_in_line(source: View<f32, 1>, from: usize, offsets: &[i32], target: Output<f32>) {
    for (i, slot) in target {
        *slot = *source.neighbour([from], [offsets[i]]);
    }
}

#[kernel(T = [u8, f32], L = [1, 4, 6, 16])]
pub fn load<T: Plain, const L: usize>(
    source: View<T, 2>,
    starts: &[[usize; 2]],
    target: Output<[T; L]>,
) {
    for (i, slot) in target {
        *slot = source.load(starts[i]);
    }
}

#[kernel]
pub fn copy_row(source: View<f32, 2>, row: usize, target: Output<f32>) {
    let line = source.row(row);
    for (i, slot) in target {
        *slot = line[[i]];
    }
}

#[kernel]
pub fn copy_row_of_stack(source: View<f32, 4>, row: usize, target: Output<f32>) {
    let run = View::row(&source, row);
    for (i, slot) in target {
        *slot = *run.get([i]).unwrap();
    }
}

#[kernel]
pub fn reshape(elements: &[f32], shape: [usize; 3], target: Output<f32, 3>) {
    let view = View::new(elements, shape);
    for (index, slot) in target.indexed() {
        *slot = view[index];
    }
}

/// Adds, so that an element that comes twice shows.
#[kernel(N = [1, 2, 3, 4])]
pub fn add_indices<const N: usize>(target: Output<[usize; N], N>) {
    for (index, slot) in target.indexed() {
        *slot = core::array::from_fn(|axis| slot[axis] + index[axis] + 1);
    }
}

#[kernel]
pub fn describe_output(target: Output<[usize; 4], 2>, facts: Output<[usize; 4]>) {
    let [rows, columns] = target.shape();
    for (_, slot) in facts {
        *slot = [rows, columns, target.len(), target.is_empty().into()];
    }
}

#[kernel]
pub fn zip_three(bytes: Output<u8>, floats: Output<f64>, pairs: Output<[u32; 2]>) {
    for (i, ((byte, float), pair)) in bytes.zip(floats).zip(pairs) {
        (*byte, *float, *pair) = (*byte + 1, i as f64 / 2.0, [i as u32, pair[0]]);
    }
}

#[kernel]
pub fn zip_indexed(rows: Output<usize, 2>, columns: Output<usize, 2>, both: Output<[usize; 2], 2>) {
    for (index, (row, (column, pair))) in rows.zip(columns.zip(both)).indexed() {
        (*row, *column, *pair) = (index[0], index[1], index);
    }
}

/// Adds the thread's number, from one, to its elements. Neighbouring threads differ in how.
#[kernel]
pub fn sign_in_different_ways(first: Output<u64, 2>, second: Output<u64, 2>) {
    let (rank, _) = thread::rank_and_count();
    let sign = |slot: &mut u64| *slot += rank + 1;
    let sign_both = |(a, b)| [a, b].into_iter().for_each(sign);
    match rank % 4 {
        0 => first.into_iter().chain(second).for_each(|(_, slot)| sign(slot)),
        1 => second.indexed().chain(first.indexed()).for_each(|(_, slot)| sign(slot)),
        2 => first.zip(second).into_iter().for_each(|(_, slots)| sign_both(slots)),
        _ => second.zip(first).indexed().for_each(|(_, slots)| sign_both(slots)),
    }
}

#[kernel]
pub fn sign_in_one_way(target: Output<u64, 2>) {
    for (_, slot) in target {
        *slot = thread::rank_and_count().0 + 1;
    }
}
