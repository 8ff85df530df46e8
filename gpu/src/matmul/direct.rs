//! One thread for each element of the result. For matrices so small that a tile would be mostly
//! padding.

use super::{Factor, Operand, Target};
use crate::access::read;
use crate::axes::Divisor;
use crate::element::Element;

/// What to compute.
#[repr(C)]
pub struct Job {
    /// The left operands.
    pub a: Operand,
    /// The right operands.
    pub b: Operand,
    /// The results.
    pub c: Target,
    /// Rows in each result.
    pub m: Divisor,
    /// Columns in each result.
    pub n: Divisor,
    /// The length of K.
    pub k: u32,
    /// The number of elements in all results.
    pub elements: u64,
    /// Whether to write accumulators, rather than round them to the operands' type.
    pub keeps_sums: bool,
}

/// Does one thread's share.
///
/// # Safety
/// The job must describe valid arrays of `T`, and the grid have a thread for each element.
#[inline(always)]
pub unsafe fn run<T: Factor>(job: &Job) {
    let element = crate::global_thread();
    if element >= job.elements {
        return;
    }
    let (rows, column) = job.n.split(element);
    let (batch, row) = job.m.split(rows);
    let (a, b) = (job.a.at(batch as u32, row, 0), job.b.at(batch as u32, column, 0));
    let mut sum = T::Accumulator::ZERO;
    // SAFETY: a row of A, a column of B, and this thread's own element of C.
    unsafe {
        for k in 0..job.k {
            let (a, b) = (read::<T>(a, job.a.k_stride, k), read::<T>(b, job.b.k_stride, k));
            sum = T::accumulate(a.cast(), b.cast(), sum);
        }
        if job.keeps_sums && T::DTYPE != T::Accumulator::DTYPE {
            job.c.at::<T::Accumulator>(batch as u32, row, column).write(sum);
        } else {
            job.c.at::<T>(batch as u32, row, column).write(sum.cast());
        }
    }
}
