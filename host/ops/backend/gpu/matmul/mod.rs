//! Launches matrix products.

mod aligned;
mod choice;
#[rustfmt::skip]
mod costs;
mod estimate;
mod hopper;
mod mma;
mod planes;
mod portable;
mod safe;
mod stack;
mod tma;
mod vector;

use ferrokern_gpu::matmul::{Operand, Target};
use ferrokern_std::vector::alignment;

use super::{address, blocks_for, launch, launch_with};
use crate::base::{DType, Layout, Result};
use crate::ops::backend::{has_contiguous_rows, write_through};
use crate::ops::plan::matmul::{Method, Precision, Product};
use crate::runtime::{DynArray, Stream};
use aligned::{is_aligned, readable};
use choice::Family;
use estimate::choose;
use stack::Stack;

pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    bias: Option<&DynArray>,
    c: &DynArray,
    Method { precision, forced }: Method<'_>,
) -> Result<()> {
    use Family::{Double, Half, Hopper, MmaDouble, MmaHalf, Planes, Tiled};

    // The kernel must suit the product that it will see, and that depends on the results' layout.
    let needs_temporary = !has_contiguous_rows(c);
    let temporary =
        needs_temporary.then(|| Layout::contiguous(c.shape(), c.dtype().size())).transpose()?;
    let product = Product::new(a.layout(), b.layout(), temporary.as_ref().unwrap_or(c.layout()));
    let (device, &Product { m, n, k, .. }) = (stream.device(), &product);
    let for_each_stack = |a, b, multiply: &dyn Fn(&Stack<'_>) -> Result<()>| {
        let temporary = temporary.map(|layout| DynArray::with_layout(stream, layout, c.dtype()));
        write_through(stream, c, temporary.transpose()?, |c| {
            Stack::for_each(stream, a, b, bias, c, multiply)
        })
    };
    if forced.is_none() && portable::is_tiny(m as u64, n as u64, k) {
        return for_each_stack(a, b, &portable::multiply_directly);
    }
    if forced.is_none() && vector::takes(&product) {
        return for_each_stack(a, b, &vector::multiply);
    }
    // The kernels for tensor cores count in 32 bits, and a copy of A may make all of its rows one
    // matrix.
    let longest = (product.batch.len() * m).max(n).max(k);
    let has_tensor_cores = mma::runs_on(device) && longest < 1 << 30;
    // Whole lines are copied along K or the outer axis. With a K of one, neither need be contiguous.
    let copies_lines = has_tensor_cores && k > 1;
    let is_hopper = copies_lines && tma::runs_on(device);
    let copies;
    let (families, a, b): (&[_], _, _) = match a.dtype() {
        DType::F16 | DType::BF16 if copies_lines => {
            copies = [readable(stream, a)?, readable(stream, b)?];
            (if is_hopper { &[Hopper, Half] } else { &[MmaHalf] }, &*copies[0], &*copies[1])
        }
        DType::F32 if is_hopper && precision == Precision::Fastest => (&[Planes, Tiled], a, b),
        DType::F64 if is_hopper && is_aligned(a) && is_aligned(b) => (&[Double, MmaDouble], a, b),
        DType::F64 if has_tensor_cores => (&[MmaDouble], a, b),
        _ => (&[Tiled], a, b),
    };
    for_each_stack(a, b, &|stack| {
        let choice = choose(stack, families, forced)?;
        match choice.family {
            Hopper => hopper::multiply(stack, &choice),
            Half | Double => safe::multiply(stack, &choice),
            Planes => planes::multiply(stack, &choice),
            MmaHalf | MmaDouble => mma::multiply(stack, &choice),
            Tiled => portable::multiply_in_tiles(stack, &choice, None),
        }
    })
}

/// The dtype whose kernels multiply `dtype`. Unsigned integers use the signed ones, since wrapping
/// gives the same bits.
fn kernel_dtype(dtype: DType) -> DType {
    match dtype {
        DType::U8 => DType::I8,
        DType::U16 => DType::I16,
        DType::U32 => DType::I32,
        DType::U64 => DType::I64,
        other => other,
    }
}

/// Whether an operand consists of aligned vectors of `lanes` along its faster axis.
fn has_vectors(operand: &Operand, dtype: DType, lanes: usize) -> bool {
    let (fast, slow) = match operand.along_k() {
        true => (operand.k_stride, operand.outer_stride),
        false => (operand.outer_stride, operand.k_stride),
    };
    let all_bits = operand.address.addr() | (operand.batch_stride | slow) as usize;
    fast == dtype.size() as i64 && all_bits.is_multiple_of(alignment(lanes * dtype.size()))
}

/// Whether each row starts where a vector of `bytes` may.
fn has_aligned_rows(c: &Target, bytes: usize) -> bool {
    (c.address.addr() | (c.batch_stride | c.row_stride) as usize).is_multiple_of(alignment(bytes))
}
