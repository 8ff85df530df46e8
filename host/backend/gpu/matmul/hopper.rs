//! 16-bit floats on Hopper's tensor cores.

use ferrokern_gpu::matmul::Operand;
use ferrokern_gpu::matmul::hopper::{self, Job, Large, Medium, OUTPUT_ROWS, SLAB, Shape, Small};
use ferrokern_std::entry::Instance;
use ferrokern_std::hopper::tma::TensorMap;

use super::tiling::{Candidate, choose};
use super::{Stack, instance};
use crate::backend::{Source, copy, has_contiguous_rows, write_through};
use crate::driver::{Gpu, TensorShape};
use crate::launch::Launch;
use crate::plan::matmul::Product;
use crate::{DType, Device, DynArray, Result, Stream};

/// The copy engine wants addresses and strides to be multiples of this many bytes.
const ALIGNMENT: usize = 16;
const ELEMENT: usize = 2;

pub fn takes(device: Device, product: &Product) -> bool {
    // Code for sm_90a runs on no later card. The kernel counts in 32 bits.
    device.0.gpu.is_some_and(|gpu| gpu.arch == 90 && device.0.arch == 90)
        && product.m.max(product.n).max(product.k) < 1 << 30
}

pub fn matmul(stream: &Stream, a: &DynArray, b: &DynArray, c: &DynArray) -> Result<()> {
    let (a, b) = (readable(stream, a)?, readable(stream, b)?);
    // A store is clipped only to whole 16 bytes, so it needs rows that end at such a boundary.
    let ends_evenly = (c.shape()[c.rank() - 1] * ELEMENT).is_multiple_of(ALIGNMENT);
    let suits = ends_evenly && has_contiguous_rows(c) && is_mappable(c);
    let stand_in = (!suits).then(|| with_padded_rows(stream, c.shape(), c.dtype()));
    write_through(stream, c, stand_in.transpose()?, |c| {
        Stack::for_each(stream, &a, &b, c, multiply)
    })
}

/// Whether a tensor map can describe each stack of matrices in the array.
fn is_mappable(array: &DynArray) -> bool {
    let matrix_from = array.rank() - 2;
    let (mut contiguous_axes, mut is_regular) = (0, array.address().is_multiple_of(ALIGNMENT));
    for (axis, (len, stride)) in array.layout().axes().enumerate() {
        if len > 1 && axis >= matrix_from && stride == ELEMENT as isize {
            contiguous_axes += 1;
        } else if len > 1 {
            let shortest = if axis >= matrix_from { 1 } else { 0 };
            is_regular &= (shortest..1 << 40).contains(&stride) && stride % ALIGNMENT as isize == 0;
        }
    }
    is_regular && contiguous_axes == 1
}

/// The array, or a copy of it that the copy engine can read.
fn readable(stream: &Stream, array: &DynArray) -> Result<DynArray> {
    if is_mappable(array) {
        return Ok(array.clone());
    }
    let (distinct, rank) = (array.distinct(), array.rank());
    let shape = [&distinct.shape()[..rank - 2], &array.shape()[rank - 2..]].concat();
    // The copy is fastest if it keeps the direction in which the matrices are contiguous.
    let &[row, column] = &array.layout().strides()[rank - 2..] else { unreachable!("two axes") };
    let by_columns = shape[rank - 1] == 1 || (shape[rank - 2] > 1 && row.abs() < column.abs());
    let order = || {
        (0..rank - 2).chain(if by_columns { [rank - 1, rank - 2] } else { [rank - 2, rank - 1] })
    };
    let stored: Vec<_> = order().map(|axis| shape[axis]).collect();
    let result = with_padded_rows(stream, &stored, array.dtype())?.permuted(order());
    copy(stream, Source::Array(&distinct), &result)?;
    Ok(result.broadcast(array.shape()))
}

fn with_padded_rows(stream: &Stream, shape: &[usize], dtype: DType) -> Result<DynArray> {
    let (last, mut padded) = (shape.len() - 1, shape.to_vec());
    padded[last] = shape[last].next_multiple_of(ALIGNMENT / ELEMENT);
    DynArray::empty(stream, &padded, dtype)?.slice(last, 0, 1, shape[last])
}

fn multiply(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, arrays: [a_array, b_array, _], a, b, .. } = stack;
    let gpu = stream.device().0.gpu.expect("only a GPU has tensor cores");
    let shapes = [
        ("large", Large::TILE, 6000.0),
        ("medium", Medium::TILE, 2400.0),
        ("small", Small::TILE, 1600.0),
    ];
    let candidates = shapes.into_iter().map(|(name, tile, rate)| Candidate {
        kernel: (name, tile),
        tile: [tile.m(), tile.n, SLAB].map(|size| size as usize),
        slots: (gpu.multiprocessors / tile.cluster) as usize,
        rate,
    });
    let (Candidate { kernel: (name, tile), slots, .. }, tiling, _) =
        choose(stack, candidates, true);

    let [a_along_k, b_along_k] =
        [a, b].map(|operand| if along_k(&operand) { "true" } else { "false" });
    let labels = [name, a_along_k, b_along_k, stack.dtype().rust_name()];
    let kernel =
        instance(&hopper::MATMUL_HOPPER_KERNEL, &labels).expect("every layout has a kernel");
    let launch = launch(kernel, tile, tiling.pieces.min(slots as u32));
    let padded = [tiling.rows * tile.m(), tiling.columns * tile.n].map(|size| size as usize);
    stack.write(tiling.splits, padded, |array, partials| {
        let (a, b) = (map_operand(gpu, stack, &a)?, map_operand(gpu, stack, &b)?);
        let job = Job { a, b, c: map_results(gpu, stack)?, partials, tiling };
        // SAFETY: the maps describe the stack, the tiling is for this kernel's tile, and partial
        // sums have room for whole pieces.
        unsafe { launch.run(stream, &job, &[a_array, b_array], &[array]) }
    })
}

pub fn launch(kernel: &'static Instance, tile: hopper::Tile, clusters: u32) -> Launch {
    let launch = Launch::new(kernel, (clusters * tile.cluster).into());
    Launch { block: hopper::THREADS.into(), ..launch.with_shared(tile.shared_bytes() as usize) }
}

/// In a mappable operand whose K is not contiguous, the outer axis is, or has length one.
fn along_k(operand: &Operand) -> bool {
    operand.k_stride == ELEMENT as i64
}

fn map_operand(gpu: &Gpu, stack: &Stack<'_>, operand: &Operand) -> Result<hopper::Operand> {
    let (k, is_shared) = (stack.k as u64, operand.batch_stride == 0);
    let (columns, rows, row_stride) = match along_k(operand) {
        true => (k, operand.outer, operand.outer_stride),
        false => (operand.outer, k, operand.k_stride),
    };
    let (matrices, batch_stride) =
        if is_shared { (1, row_stride) } else { (stack.len, operand.batch_stride) };
    let map = gpu.tensor_map(&TensorShape {
        address: operand.address.addr(),
        sizes: [columns, rows, matrices as u64],
        strides: [row_stride as u64, batch_stride as u64],
        box_sizes: [SLAB, SLAB],
    })?;
    Ok(hopper::Operand { map, batch_step: (!is_shared).into() })
}

fn map_results(gpu: &Gpu, stack: &Stack<'_>) -> Result<TensorMap> {
    let batch_stride = if stack.len == 1 { stack.c.row_stride } else { stack.c.batch_stride };
    gpu.tensor_map(&TensorShape {
        address: stack.c.address.addr(),
        sizes: [stack.b.outer, stack.a.outer, stack.len as u64],
        strides: [stack.c.row_stride as u64, batch_stride as u64],
        box_sizes: [SLAB, OUTPUT_ROWS],
    })
}
