//! The matrices of one launch, and the sum over their splits of K.

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::{Bias, Operand, Target, splits};
use ferrokern_std::warp::WARP_SIZE;

use super::{address, blocks_for, has_aligned_rows, kernel_dtype, launch};
use crate::base::{DType, Result};
use crate::kernel::builtin;
use crate::kernel::launch::MAX_BLOCKS;
use crate::ops::plan::matmul::{Product, accumulator};
use crate::runtime::{DynArray, Stream};

/// As much of a product as one launch takes: matrices that are evenly spaced.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub stream: &'a Stream,
    /// The arrays that A, B and C lie in.
    pub arrays: [&'a DynArray; 3],
    pub bias: Option<&'a DynArray>,
    pub len: usize,
    pub k: usize,
    pub a: Operand,
    pub b: Operand,
    pub c: Target,
}

impl<'a> Stack<'a> {
    pub fn for_each(
        stream: &'a Stream,
        a: &'a DynArray,
        b: &'a DynArray,
        bias: Option<&'a DynArray>,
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
                    bias,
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

    /// The same product, into `results` of the shape `[len, M, N]`.
    pub fn with_results(&self, results: &'a DynArray) -> Self {
        let ([a, b, _], strides) = (self.arrays, results.layout().strides());
        let [batch_stride, row_stride] = [strides[0] as i64, strides[1] as i64];
        let c = Target { address: address(results, 0), batch_stride, row_stride };
        Self { arrays: [a, b, results], c, ..*self }
    }

    /// How many distinct matrices A or B has.
    pub fn matrices_in(&self, operand: &Operand) -> usize {
        if operand.batch_stride == 0 { 1 } else { self.len }
    }

    /// The operands' dtype.
    pub fn dtype(&self) -> DType {
        self.arrays[0].dtype()
    }

    /// Whether a kernel that writes to `target` must write accumulators.
    pub fn keeps_sums(&self, target: &DynArray) -> bool {
        target.dtype() != self.dtype()
    }

    pub fn bias(&self) -> Bias {
        let address = self.bias.map_or(std::ptr::null_mut(), |bias| address(bias, 0));
        Bias { address, last: (self.b.outer - 1) as u32 }
    }

    /// The arrays that a kernel reads, if it adds the bias itself.
    pub fn inputs(&self) -> [&'a DynArray; 3] {
        [self.arrays[0], self.arrays[1], self.bias.unwrap_or(self.arrays[0])]
    }

    /// Has `compute` write the results, if K is not split and it `can_finish` them. Otherwise it
    /// writes accumulators, in rows that are padded to 16 bytes or more, and a second kernel sums them, adds
    /// the bias and rounds.
    pub fn write(
        &self,
        splits: u32,
        can_finish: bool,
        compute: impl FnOnce(&DynArray, Target) -> Result<()>,
    ) -> Result<()> {
        self.write_padded(
            splits,
            can_finish,
            [self.a.outer as usize, self.b.outer as usize],
            compute,
        )
    }

    /// As [`write`](Self::write), where the matrices of accumulators have at least the `padded` size.
    pub fn write_padded(
        &self,
        splits: u32,
        can_finish: bool,
        padded: [usize; 2],
        compute: impl FnOnce(&DynArray, Target) -> Result<()>,
    ) -> Result<()> {
        if splits == 1 && can_finish {
            return compute(self.arrays[2], self.c);
        }
        let (m, n, result) = (self.a.outer, self.b.outer, self.arrays[2]);
        let shape =
            [self.len, splits as usize, padded[0], padded[1].next_multiple_of(splits::WIDTH)];
        let array = DynArray::temporary(self.stream, &shape, accumulator(self.dtype()))?;
        let &[_, batch_stride, row_stride, _] = array.layout().strides() else {
            unreachable!("four axes")
        };
        let (batch_stride, row_stride) = (batch_stride as i64, row_stride as i64);
        let partials = Target { address: address(&array, 0), batch_stride, row_stride };
        compute(&array, partials)?;

        let packs_per_row = n.div_ceil(splits::WIDTH as u64);
        let group = splits.div_ceil(splits::IN_FLIGHT as u32).next_power_of_two().min(WARP_SIZE);
        let job = splits::Job {
            partials,
            c: self.c,
            aligned: has_aligned_rows(&self.c, splits::WIDTH * result.dtype().size()),
            splits,
            group_log2: group.ilog2(),
            m: Divisor::new(m),
            n,
            packs_per_row: Divisor::new(packs_per_row),
            packs: self.len as u64 * m * packs_per_row,
            bias: self.bias(),
        };
        let kernel = builtin::matmul_sum_splits(kernel_dtype(result.dtype()))
            .expect("every dtype has this kernel");
        let blocks = blocks_for(job.packs << job.group_log2);
        let reads = [&array, self.bias.unwrap_or(&array)];
        // SAFETY: `compute` has written the partials, and the stack lies in C.
        unsafe { launch(self.stream, kernel, blocks, &job, &reads, &[result]) }
    }
}

/// The stride given to an axis of length one: aligned, and too long to be the faster axis.
const UNUSED_STRIDE: i64 = 1 << 32;
