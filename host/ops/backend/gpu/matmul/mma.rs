//! 16-bit floats and `float64` on the tensor cores of Ampere and later cards.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::mma::{self, Job, LINE, Large, Medium, Shape, Small, Tile, Tiny};

use super::aligned::{ALIGNMENT, layout_labels};
use super::tiling::{Candidate, choose};
use super::{Stack, has_aligned_rows, instance};
use crate::base::{DType, Device, Result};
use crate::kernel::launch::Launch;

pub fn runs_on(device: Device) -> bool {
    device.kernel_arch() >= Arch::SM_80
}

/// About how many nanoseconds [`multiply`] takes.
pub fn estimate(stack: &Stack<'_>) -> f64 {
    choose(stack, candidates(stack), true).2
}

fn candidates(stack: &Stack<'_>) -> impl Iterator<Item = Candidate<(&'static str, Tile)>> {
    let (device, dtype) = (stack.stream.device(), stack.dtype());
    let shapes: &[_] = match dtype {
        DType::F64 => {
            &[("small", Small::TILE, [140.0, 180.0]), ("tiny", Tiny::TILE, [62.0, 102.0])]
        }
        _ => &[
            ("large", Large::TILE, [1800.0, 1800.0]),
            ("medium", Medium::TILE, [1300.0, 1670.0]),
            ("small", Small::TILE, [900.0, 1200.0]),
        ],
    };
    let fit =
        shapes.iter().filter(move |(_, tile, _)| tile.shared_bytes() <= device.max_shared_bytes());
    fit.map(move |&(name, tile, rates)| Candidate {
        kernel: (name, tile),
        tile: [tile.m as usize, tile.n as usize, LINE as usize / dtype.size()],
        slots: device.multiprocessors() as usize,
        rates,
    })
}

/// Operands of 16 bits must be [`readable`](super::aligned::readable).
pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let (&Stack { stream, a, b, .. }, dtype) = (stack, stack.dtype());
    let device = stream.device();
    let (Candidate { kernel: (name, tile), .. }, tiling, _) =
        choose(stack, candidates(stack), true);

    let [a_along_k, b_along_k] = layout_labels(stack);
    let kernel = match dtype {
        DType::F64 if device.kernel_arch() >= Arch::SM_90 => {
            instance(&mma::MATMUL_MMA_F64_SM90_KERNEL, &[name])
        }
        DType::F64 => instance(&mma::MATMUL_MMA_F64_KERNEL, &[name]),
        _ => instance(&mma::MATMUL_MMA_KERNEL, &[name, a_along_k, b_along_k, dtype.rust_name()]),
    };
    let launch = Launch::new(kernel.expect("every layout has a kernel"), tiling.pieces.into());
    let launch =
        Launch { block: tile.threads().into(), ..launch.with_shared(tile.shared_bytes() as usize) };
    stack.write(tiling.splits, true, [a.outer as usize, b.outer as usize], |array, c| {
        let (aligned, keeps_sums) = (has_aligned_rows(&c, ALIGNMENT), stack.keeps_sums(array));
        let job = Job { a, b, c, aligned, tiling, keeps_sums, bias: stack.bias() };
        // SAFETY: the stack lies in these arrays, and the tiling is for this kernel's tile.
        unsafe { launch.run(stream, &job, &stack.inputs(), &[array]) }
    })
}
