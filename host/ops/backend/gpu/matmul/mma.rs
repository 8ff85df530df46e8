//! 16-bit floats and `float64` on the tensor cores of Ampere and later cards.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::mma::{Job, LINE, Large, Medium, Shape, Small, Tiny};

use super::aligned::{ALIGNMENT, layouts};
use super::tiling::{Candidate, choose};
use super::{Stack, has_aligned_rows, launch};
use crate::base::{DType, Device, Result};
use crate::kernel::builtin::{self, Size};

pub fn runs_on(device: Device) -> bool {
    device.kernel_arch() >= Arch::SM_80
}

/// About how many nanoseconds [`multiply`] takes.
pub fn estimate(stack: &Stack<'_>) -> f64 {
    choose(stack, candidates(stack), true).2
}

fn candidates(stack: &Stack<'_>) -> impl Iterator<Item = Candidate<Size>> {
    let (device, dtype) = (stack.stream.device(), stack.dtype());
    let shapes: &[_] = match dtype {
        DType::F64 => {
            &[(Size::Small, Small::TILE, [140.0, 180.0]), (Size::Tiny, Tiny::TILE, [62.0, 102.0])]
        }
        _ => &[
            (Size::Large, Large::TILE, [1800.0, 1800.0]),
            (Size::Medium, Medium::TILE, [1300.0, 1670.0]),
            (Size::Small, Small::TILE, [900.0, 1200.0]),
        ],
    };
    // Under `FERROKERN_ARCH`, only the tiles that fit a card of that architecture are used.
    let limit = device.kernel_arch().shared_limit().map_or(u32::MAX, |bytes| bytes as u32);
    let limit = limit.min(device.max_shared_bytes());
    let fit = shapes.iter().filter(move |(_, tile, _)| tile.shared_bytes() <= limit);
    fit.map(move |&(size, tile, rates)| Candidate {
        kernel: size,
        tile: [tile.m as usize, tile.n as usize, LINE as usize / dtype.size()],
        slots: device.multiprocessors() as usize,
        rates,
    })
}

/// Operands of 16 bits must be [`readable`](super::aligned::readable).
pub fn multiply(stack: &Stack<'_>) -> Result<()> {
    let (&Stack { stream, a, b, .. }, dtype) = (stack, stack.dtype());
    let device = stream.device();
    let (Candidate { kernel: size, .. }, tiling, _) = choose(stack, candidates(stack), true);

    let [a_along_k, b_along_k] = layouts(stack);
    let kernel = match dtype {
        DType::F64 if device.kernel_arch() >= Arch::SM_90 => builtin::matmul_mma_f64_sm90(size),
        DType::F64 => builtin::matmul_mma_f64(size),
        _ => builtin::matmul_mma(size, a_along_k, b_along_k, dtype),
    };
    let kernel = kernel.expect("every layout has a kernel");
    stack.write(tiling.splits, true, [a.outer as usize, b.outer as usize], |array, c| {
        let (aligned, keeps_sums) = (has_aligned_rows(&c, ALIGNMENT), stack.keeps_sums(array));
        let job = Job { a, b, c, aligned, tiling, keeps_sums, bias: stack.bias() };
        // SAFETY: the stack lies in these arrays, and the tiling is for this kernel's tile.
        unsafe { launch(stream, kernel, tiling.pieces, &job, &stack.inputs(), &[array]) }
    })
}
