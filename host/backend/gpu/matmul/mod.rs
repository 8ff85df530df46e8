//! Launches matrix products.

mod hopper;
mod portable;
mod single;
mod tiling;

use ferrokern_gpu::matmul::{Operand, Target};
use ferrokern_gpu::reduce::ops::Sum;
use ferrokern_std::entry::{Instance, Kernel};

use super::address;
use crate::backend::{self, Reducer, has_contiguous_rows, write_through};
use crate::launch::MAX_BLOCKS;
use crate::plan::matmul::{Precision, Product, accumulator};
use crate::plan::reduce::{AxisSet, Walk};
use crate::{DType, DynArray, Result, Stream};

pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    c: &DynArray,
    precision: Precision,
) -> Result<()> {
    let product = Product::new(a.layout(), b.layout(), c.layout());
    let has_tensor_cores = !portable::is_tiny(&product) && hopper::takes(stream.device(), &product);
    let multiply = match c.dtype() {
        DType::F16 | DType::BF16 if has_tensor_cores => return hopper::matmul(stream, a, b, c),
        DType::F32 if has_tensor_cores && precision == Precision::Fastest => single::multiply,
        _ => portable::multiply,
    };
    let stand_in = (!has_contiguous_rows(c)).then(|| DynArray::empty(stream, c.shape(), c.dtype()));
    write_through(stream, c, stand_in.transpose()?, |c| Stack::for_each(stream, a, b, c, multiply))
}

/// As much of a product as one launch takes: matrices that are evenly spaced.
struct Stack<'a> {
    stream: &'a Stream,
    /// The arrays that A, B and C lie in.
    arrays: [&'a DynArray; 3],
    len: usize,
    k: usize,
    a: Operand,
    b: Operand,
    c: Target,
}

impl<'a> Stack<'a> {
    fn for_each(
        stream: &'a Stream,
        a: &'a DynArray,
        b: &'a DynArray,
        c: &'a DynArray,
        multiply: impl Fn(&Self) -> Result<()>,
    ) -> Result<()> {
        let product = Product::new(a.layout(), b.layout(), c.layout());
        let loops = product.batch.loops();
        let longest = (0..loops.len()).max_by_key(|&i| loops[i].len).unwrap_or(0);
        let (inner, outer) = product.batch.remove(longest);
        // No kernel takes more than a block for each 16 x 16 of a result.
        let most = (MAX_BLOCKS as usize / (product.m.div_ceil(16) * product.n.div_ceil(16))).max(1);
        for place in outer.places() {
            for first in (0..inner.len).step_by(most) {
                let mut place = place;
                place.advance(&inner.strides, first as u64);
                let operand = |array, i: usize, outer: usize, outer_stride, k_stride| {
                    // An axis of length one must not pass for the contiguous one.
                    let real =
                        |len: usize, stride: i64| if len == 1 { UNUSED_STRIDE } else { stride };
                    Operand {
                        address: address(array, place.inputs[i]),
                        outer: outer as u64,
                        batch_stride: inner.strides.inputs[i],
                        outer_stride: real(outer, outer_stride),
                        k_stride: real(product.k, k_stride),
                    }
                };
                multiply(&Self {
                    stream,
                    arrays: [a, b, c],
                    len: most.min(inner.len - first),
                    k: product.k,
                    a: operand(a, 0, product.m, product.a.row, product.a.column),
                    b: operand(b, 1, product.n, product.b.column, product.b.row),
                    c: Target {
                        address: address(c, place.output),
                        batch_stride: inner.strides.output,
                        row_stride: if product.m == 1 { UNUSED_STRIDE } else { product.c.row },
                    },
                })?;
            }
        }
        Ok(())
    }

    fn dtype(&self) -> DType {
        self.arrays[2].dtype()
    }

    /// Has `compute` write the results. Where K is split, it writes accumulators instead, in
    /// matrices of `padded` size, and they are summed here.
    fn write(
        &self,
        splits: u32,
        padded: [usize; 2],
        compute: impl FnOnce(&DynArray, Target) -> Result<()>,
    ) -> Result<()> {
        if splits == 1 {
            return compute(self.arrays[2], self.c);
        }
        let (m, n) = (self.a.outer as usize, self.b.outer as usize);
        let shape = [self.len, splits as usize, padded[0], padded[1]];
        let partials = DynArray::empty(self.stream, &shape, accumulator(self.dtype()))?;
        let &[_, batch_stride, row_stride, _] = partials.layout().strides() else {
            unreachable!("four axes")
        };
        let (batch_stride, row_stride) = (batch_stride as i64, row_stride as i64);
        compute(&partials, Target { address: address(&partials, 0), batch_stride, row_stride })?;

        let size = self.dtype().size() as isize;
        let axes =
            [(self.len, self.c.batch_stride as isize), (m, self.c.row_stride as isize), (n, size)];
        let offset = self.c.address.addr().wrapping_sub(self.arrays[2].address()) as isize;
        // SAFETY: this stack's part of C.
        let results = unsafe { self.arrays[2].rearranged(offset, &axes) };
        sum_splits(self.stream, &partials.slice(2, 0, 1, m)?.slice(3, 0, 1, n)?, &results)
    }
}

/// The stride given to an axis of length one: aligned, and too long to be the faster axis.
const UNUSED_STRIDE: i64 = 1 << 32;

fn sum_splits(stream: &Stream, partials: &DynArray, results: &DynArray) -> Result<()> {
    let (sum, dtype) = match partials.dtype() {
        DType::F32 => Reducer::builtin::<Sum, f32>(),
        DType::F64 => Reducer::builtin::<Sum, f64>(),
        DType::I32 => Reducer::builtin::<Sum, i32>(),
        _ => Reducer::builtin::<Sum, i64>(),
    };
    let stand_in =
        (dtype != results.dtype()).then(|| DynArray::empty(stream, results.shape(), dtype));
    write_through(stream, results, stand_in.transpose()?, |sums| {
        let walk = Walk::new(partials.layout(), AxisSet::new(Some(&[1]), 4)?, sums.layout(), false);
        backend::reduce(stream, &sum, &walk, partials, sums)
    })
}

/// The instance of `kernel` whose generic arguments are `labels`, if it has one.
fn instance(kernel: &'static Kernel, labels: &[&str]) -> Option<&'static Instance> {
    kernel.instances.iter().find(|instance| instance.labels == labels)
}
