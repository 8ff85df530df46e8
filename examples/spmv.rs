use ferrokern_std::prelude::*;

/// `y = A x`, for a sparse matrix `A` in CSR form, as SciPy stores it.
///
/// Eight lanes share each row. They read adjacent entries, so their loads are coalesced.
#[kernel]
pub fn spmv(indptr: &[i32], indices: &[i32], data: &[f64], x: &[f64], y: Groups<f64, 8>) {
    for group in y {
        let row = group.index();
        let entries = indptr[row] as usize..indptr[row + 1] as usize;
        let sum = group.sum_of(entries, |k| data[k] * x[indices[k] as usize]);
        group.set(sum);
    }
}
