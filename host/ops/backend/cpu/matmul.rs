//! Matrix products: floats by the `gemm` crate, and integers by a plain blocked loop.

use ferrokern_gpu::matmul::Factor;
use gemm::Parallelism;

use crate::base::fork::ForkSafeMutex;
use crate::base::threads::{self, share_out};
use crate::base::{DType, Kind, Result};
use crate::ops::backend::{Source, converted, copy, has_contiguous_rows, write_through};
use crate::ops::plan::matmul::{Product, accumulator};
use crate::runtime::{DynArray, Stream};

/// A single product with this many multiplications is worth splitting among threads.
const LARGE: usize = 1 << 21;

pub fn matmul(stream: &Stream, a: &DynArray, b: &DynArray, c: &DynArray) -> Result<()> {
    let wide = accumulator(c.dtype());
    let widened = |array: &DynArray, needs_rows: bool| {
        let suits = array.dtype() == wide && (!needs_rows || has_contiguous_rows(array));
        if suits {
            return Ok(array.clone());
        }
        let wide = converted(stream, array, wide)?;
        if needs_rows && !has_contiguous_rows(&wide) { expanded(stream, &wide) } else { Ok(wide) }
    };
    let a = widened(a, false)?;
    let b = widened(b, wide.kind() != Kind::Float)?;
    let suits = c.dtype() == wide && has_contiguous_rows(c);
    let temporary = (!suits).then(|| DynArray::empty(stream, c.shape(), wide)).transpose()?;
    write_through(stream, c, temporary, |c| {
        let product = Product::new(a.layout(), b.layout(), c.layout());
        let origins = [&a, &b, c].map(DynArray::address);
        match wide {
            DType::F32 => multiply_floats::<f32>(&product, origins),
            DType::F64 => multiply_floats::<f64>(&product, origins),
            DType::I32 => multiply_integers::<i32>(&product, origins),
            _ => multiply_integers::<i64>(&product, origins),
        }
        Ok(())
    })
}

/// A row-major copy in which nothing is broadcast.
fn expanded(stream: &Stream, array: &DynArray) -> Result<DynArray> {
    let result = DynArray::empty(stream, array.shape(), array.dtype())?;
    copy(stream, Source::Array(array), &result).map(|()| result)
}

/// The addresses of matrix `index` in each of the stacks A, B and C.
fn matrices(product: &Product, [a, b, c]: [usize; 3], index: usize) -> [usize; 3] {
    let place = product.batch.locate(index);
    [(a, place.inputs[0]), (b, place.inputs[1]), (c, place.output)]
        .map(|(origin, offset)| origin.wrapping_add_signed(offset as isize))
}

fn multiply_floats<T: From<f32> + 'static>(product: &Product, origins: [usize; 3]) {
    // gemm holds a lock while it first reads the cache sizes. A fork at that moment would leave the
    // child with a lock that is never released.
    static FIRST_READING: ForkSafeMutex<()> = ForkSafeMutex::new(());
    FIRST_READING.with(|()| *gemm_common::cache::CACHE_INFO);
    let Product { m, n, k, a, b, c, batch } = product;
    let elements = |bytes: i64| bytes as isize / size_of::<T>() as isize;
    let multiply = |index: usize, parallelism: Parallelism| {
        let [a_first, b_first, c_first] = matrices(product, origins, index);
        // SAFETY: `product` has the sizes and strides of all three matrices. C overlaps neither A
        // nor B, nor the C of another task.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                *m, *n, *k,
                c_first as *mut T, elements(c.column), elements(c.row), false,
                a_first as *const T, elements(a.column), elements(a.row),
                b_first as *const T, elements(b.column), elements(b.row),
                T::from(0.0), T::from(1.0), false, false, false, parallelism,
            );
        };
    };
    let work = (m * n).saturating_mul(*k);
    match (work >= LARGE).then(threads::pool).flatten() {
        Some(pool) if batch.len() < pool.current_num_threads() => {
            pool.install(|| {
                (0..batch.len()).for_each(|index| multiply(index, Parallelism::Rayon(0)))
            });
        }
        _ => share_out(batch.len(), work / 16 + 64, &|range| {
            range.for_each(|index| multiply(index, Parallelism::None));
        }),
    }
}

fn multiply_integers<T: Factor<Accumulator = T>>(product: &Product, origins: [usize; 3]) {
    /// The number of rows of C that reuse each row of B while it is in the cache.
    const ROWS: usize = 8;
    let &Product { m, n, k, a, b, c, ref batch } = product;
    let at = |first: usize, index: usize, stride: i64| {
        first.wrapping_add_signed(index as isize * stride as isize)
    };
    let row_groups = m.div_ceil(ROWS);
    share_out(batch.len() * row_groups, (ROWS * n).saturating_mul(k), &|tasks| {
        for task in tasks {
            let [a_first, b_first, c_first] = matrices(product, origins, task / row_groups);
            let rows = task % row_groups * ROWS..m.min((task % row_groups + 1) * ROWS);
            // SAFETY: B and C have contiguous rows of `n`, and only this task has these rows of C.
            unsafe {
                let c_row = |i| std::slice::from_raw_parts_mut(at(c_first, i, c.row) as *mut T, n);
                rows.clone().for_each(|i| c_row(i).fill(T::ZERO));
                for inner in 0..k {
                    let b_row =
                        std::slice::from_raw_parts(at(b_first, inner, b.row) as *const T, n);
                    for i in rows.clone() {
                        let factor =
                            (at(at(a_first, i, a.row), inner, a.column) as *const T).read();
                        for (sum, &other) in c_row(i).iter_mut().zip(b_row) {
                            *sum = T::accumulate(factor, other, *sum);
                        }
                    }
                }
            }
        }
    });
}
