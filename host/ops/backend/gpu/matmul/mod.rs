//! Launches matrix products.

mod aligned;
mod double;
mod hopper;
mod mma;
mod portable;
mod single;
mod tiling;
mod vector;

use ferrokern_gpu::axes::Divisor;
use ferrokern_gpu::matmul::{Bias, Operand, Target, splits};
use ferrokern_std::vector::alignment;
use ferrokern_std::warp::WARP_SIZE;

use super::{address, blocks_for, launch, launch_with};
use crate::base::{DType, Layout, Result};
use crate::kernel::builtin;
use crate::kernel::launch::MAX_BLOCKS;
use crate::ops::backend::{has_contiguous_rows, write_through};
use crate::ops::plan::matmul::{Precision, Product, accumulator};
use crate::runtime::{DynArray, Stream};
use aligned::{is_aligned, readable};

pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    bias: Option<&DynArray>,
    c: &DynArray,
    precision: Precision,
) -> Result<()> {
    // The kernel must suit the product that it will see, and that depends on the results' layout.
    let needs_temporary = !has_contiguous_rows(c);
    let temporary =
        needs_temporary.then(|| Layout::contiguous(c.shape(), c.dtype().size())).transpose()?;
    let product = Product::new(a.layout(), b.layout(), temporary.as_ref().unwrap_or(c.layout()));
    let (device, &Product { m, n, k, .. }) = (stream.device(), &product);
    // The kernels for tensor cores count in 32 bits, and a copy of A may make all of its rows one
    // matrix.
    let longest = (product.batch.len() * m).max(n).max(k);
    let has_tensor_cores = mma::runs_on(device) && longest < 1 << 30;
    // Whole lines are copied along K or the outer axis. With a K of one, neither need be contiguous.
    let copies_lines = has_tensor_cores && k > 1;
    let is_hopper = copies_lines && hopper::runs_on(device);
    let copies;
    let (multiply, a, b): (fn(&Stack<'_>) -> Result<()>, _, _) = match a.dtype() {
        _ if portable::is_tiny(&product) => (portable::multiply, a, b),
        _ if vector::takes(&product) => (vector::multiply, a, b),
        DType::F16 | DType::BF16 if is_hopper => return hopper::matmul(stream, a, b, bias, c),
        DType::F16 | DType::BF16 if copies_lines => {
            copies = [readable(stream, a)?, readable(stream, b)?];
            (mma::multiply, &*copies[0], &*copies[1])
        }
        DType::F32 if is_hopper && precision == Precision::Fastest => (single::multiply, a, b),
        DType::F64 if is_hopper && is_aligned(a) && is_aligned(b) => (double::multiply, a, b),
        DType::F64 if has_tensor_cores => (mma::multiply, a, b),
        _ => (portable::multiply, a, b),
    };
    let temporary = temporary.map(|layout| DynArray::with_layout(stream, layout, c.dtype()));
    write_through(stream, c, temporary.transpose()?, |c| {
        Stack::for_each(stream, a, b, bias, c, multiply)
    })
}

/// As much of a product as one launch takes: matrices that are evenly spaced.
struct Stack<'a> {
    stream: &'a Stream,
    /// The arrays that A, B and C lie in.
    arrays: [&'a DynArray; 3],
    bias: Option<&'a DynArray>,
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

    /// The operands' dtype.
    fn dtype(&self) -> DType {
        self.arrays[0].dtype()
    }

    /// Whether a kernel that writes to `target` must write accumulators.
    fn keeps_sums(&self, target: &DynArray) -> bool {
        target.dtype() != self.dtype()
    }

    fn bias(&self) -> Bias {
        let address = self.bias.map_or(std::ptr::null_mut(), |bias| address(bias, 0));
        Bias { address, last: (self.b.outer - 1) as u32 }
    }

    /// The arrays that a kernel reads, if it adds the bias itself.
    fn inputs(&self) -> [&'a DynArray; 3] {
        [self.arrays[0], self.arrays[1], self.bias.unwrap_or(self.arrays[0])]
    }

    /// Has `compute` write the results, if K is not split and it `can_finish` them. Otherwise it
    /// writes accumulators, in matrices of `padded` size, and a second kernel sums them, adds the
    /// bias and rounds.
    fn write(
        &self,
        splits: u32,
        can_finish: bool,
        padded: [usize; 2],
        compute: impl FnOnce(&DynArray, Target) -> Result<()>,
    ) -> Result<()> {
        if splits == 1 && can_finish {
            return compute(self.arrays[2], self.c);
        }
        let shape =
            [self.len, splits as usize, padded[0], padded[1].next_multiple_of(splits::WIDTH)];
        let array = DynArray::empty(self.stream, &shape, accumulator(self.dtype()))?;
        let &[_, batch_stride, row_stride, _] = array.layout().strides() else {
            unreachable!("four axes")
        };
        let (batch_stride, row_stride) = (batch_stride as i64, row_stride as i64);
        let partials = Target { address: address(&array, 0), batch_stride, row_stride };
        compute(&array, partials)?;

        let (m, n, result) = (self.a.outer, self.b.outer, self.arrays[2]);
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
