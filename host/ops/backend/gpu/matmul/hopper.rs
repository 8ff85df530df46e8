//! 16-bit floats on Hopper's tensor cores.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::Operand;
use ferrokern_gpu::matmul::hopper::half::{self, Large, Medium, Narrow, Small};
use ferrokern_gpu::matmul::hopper::{self, Job, OUTPUT_ROWS, SLAB, Shape};
use ferrokern_std::entry::Instance;
use ferrokern_std::hopper::tma::TensorMap;

use super::aligned::{
    ALIGNMENT, CACHE_LINE, along_k, is_aligned, layout_labels, readable, with_padded_rows,
};
use super::tiling::{Candidate, choose};
use super::{Stack, has_aligned_rows, instance};
use crate::base::{Device, Result};
use crate::driver::TensorShape;
use crate::kernel::launch::Launch;
use crate::ops::backend::{has_contiguous_rows, write_through};
use crate::runtime::{DynArray, Stream};

pub fn runs_on(device: Device) -> bool {
    // Code for sm_90a runs on no later card.
    device.gpu().is_some_and(|gpu| gpu.arch == Arch::SM_90 && device.kernel_arch() == Arch::SM_90)
}

pub fn matmul(
    stream: &Stream,
    a: &DynArray,
    b: &DynArray,
    bias: Option<&DynArray>,
    c: &DynArray,
) -> Result<()> {
    let (a, b) = (readable(stream, a)?, readable(stream, b)?);
    // A store is clipped only to whole 16 bytes, so it needs rows that end at such a boundary.
    let ends_evenly = (c.shape()[c.rank() - 1] * c.dtype().size()).is_multiple_of(ALIGNMENT);
    // Only rounded results are stored by TMA.
    let is_rounded = c.dtype() == a.dtype();
    let suits = has_contiguous_rows(c) && (!is_rounded || (ends_evenly && is_aligned(c)));
    let temporary = (!suits).then(|| with_padded_rows(stream, c.shape(), c.dtype()));
    write_through(stream, c, temporary.transpose()?, |c| {
        Stack::for_each(stream, &a, &b, bias, c, multiply)
    })
}

fn multiply(stack: &Stack<'_>) -> Result<()> {
    let &Stack { stream, arrays: [_, _, c_array], a, b, c, .. } = stack;
    let shapes = [
        ("large", Large::TILE, 6000.0),
        ("narrow", Narrow::TILE, 5800.0),
        ("medium", Medium::TILE, 2850.0),
        ("small", Small::TILE, 2500.0),
    ];
    // Where loads are the limit, the estimate does not see that a narrower tile does the same work.
    let filled = shapes.into_iter().filter(|(_, tile, _)| b.outer > (tile.n - SLAB).into());
    let candidates = filled.map(|(name, tile, rate)| {
        candidate(stack, (name, tile), tile, loading_rate(stack, tile).min(rate))
    });
    let (Candidate { kernel: (name, tile), slots, .. }, tiling, _) =
        choose(stack, candidates, true);

    let [a_along_k, b_along_k] = layout_labels(stack);
    let labels = [name, a_along_k, b_along_k, stack.dtype().rust_name()];
    let kernel = instance(&half::MATMUL_HOPPER_KERNEL, &labels).expect("every layout has a kernel");
    let launch = launch(kernel, tile, tiling.pieces.min(slots as u32));
    let padded = [(a.outer as u32).next_multiple_of(OUTPUT_ROWS), tiling.columns * tile.n];
    // The kernel does not clip the sums that it keeps, so C can take them only if it needs no padding.
    let takes_sums = padded.map(u64::from) == [a.outer, b.outer] && has_aligned_rows(&c, ALIGNMENT);
    let can_finish = takes_sums || !stack.keeps_sums(c_array);
    stack.write(tiling.splits, can_finish, padded.map(|size| size as usize), |array, partials| {
        let (a, b) = (map_operand(stack, &a, tile)?, map_operand(stack, &b, tile)?);
        let keeps_sums = stack.keeps_sums(array);
        let c = if keeps_sums { TensorMap::default() } else { map_results(stack)? };
        let product = Job { a, b, c, partials, tiling };
        let job = half::Job { product, keeps_sums, bias: stack.bias() };
        // SAFETY: the maps describe the stack, the tiling is for this kernel's tile, and partial
        // sums have their padding.
        unsafe { launch.run(stream, &job, &stack.inputs(), &[array]) }
    })
}

/// The multiplications in a nanosecond that a cluster's TMA units can supply.
fn loading_rate(stack: &Stack<'_>, tile: hopper::Tile) -> f64 {
    /// Nanoseconds for a row of a box that the engine has to pad.
    const PADDING_COST: f64 = 4.5;
    let step_time = |operand: &Operand, rows: u32| {
        let along_k = along_k(operand, stack.dtype());
        let pitch = if along_k { operand.outer_stride } else { operand.k_stride };
        let row_cost = match (operand.address.addr() | pitch as usize) % CACHE_LINE {
            0 => 1.1,
            offset if offset % (2 * ALIGNMENT) == 0 => 1.6,
            _ => 2.2,
        };
        let inside = rows.min(operand.outer as u32);
        let padding = if along_k && inside < SLAB { 0 } else { inside.wrapping_neg() % SLAB };
        f64::from(inside) * row_cost + f64::from(padding) * PADDING_COST
    };
    let own_columns = (tile.n / SLAB).div_ceil(tile.cluster) * SLAB;
    let time = step_time(&stack.a, tile.m() / tile.cluster) + step_time(&stack.b, own_columns);
    f64::from(tile.m() * tile.n * tile.step()) / time
}

/// `rate` is that of a cluster.
pub fn candidate<K>(stack: &Stack<'_>, kernel: K, tile: hopper::Tile, rate: f64) -> Candidate<K> {
    Candidate {
        kernel,
        tile: [tile.m(), tile.n, tile.step()].map(|size| size as usize),
        slots: (stack.stream.device().multiprocessors() / tile.cluster) as usize,
        rates: [rate; 2],
    }
}

pub fn launch(kernel: &'static Instance, tile: hopper::Tile, clusters: u32) -> Launch {
    let launch = Launch::new(kernel, (clusters * tile.cluster).into());
    Launch { block: hopper::THREADS.into(), ..launch.with_shared(tile.shared_bytes() as usize) }
}

pub fn map_operand(
    stack: &Stack<'_>,
    operand: &Operand,
    tile: hopper::Tile,
) -> Result<hopper::Operand> {
    let (along_k, outer) = (along_k(operand, stack.dtype()), operand.outer as u32);
    let (k, is_shared) = (stack.k as u64, operand.batch_stride == 0);
    let (columns, rows, row_stride) = match along_k {
        true => (k, operand.outer, operand.outer_stride),
        false => (operand.outer, k, operand.k_stride),
    };
    let (matrices, batch_stride) =
        if is_shared { (1, row_stride) } else { (stack.len, operand.batch_stride) };
    let map = tensor_map(
        stack,
        &TensorShape {
            element_size: stack.dtype().size(),
            address: operand.address.addr(),
            sizes: [columns, rows, matrices as u64],
            strides: [row_stride as u64, batch_stride as u64],
            box_sizes: tile.box_sizes(along_k, outer),
        },
    )?;
    Ok(hopper::Operand { map, batch_step: (!is_shared).into(), outer })
}

fn map_results(stack: &Stack<'_>) -> Result<TensorMap> {
    let batch_stride = if stack.len == 1 { stack.c.row_stride } else { stack.c.batch_stride };
    tensor_map(
        stack,
        &TensorShape {
            element_size: stack.dtype().size(),
            address: stack.c.address.addr(),
            sizes: [stack.b.outer, stack.a.outer, stack.len as u64],
            strides: [stack.c.row_stride as u64, batch_stride as u64],
            box_sizes: [SLAB, OUTPUT_ROWS],
        },
    )
}

pub fn tensor_map(stack: &Stack<'_>, shape: &TensorShape) -> Result<TensorMap> {
    stack.stream.device().gpu().expect("only a GPU has TMA").tensor_map(shape)
}
