//! 16-bit floats and `float64` on the tensor cores of Ampere and later cards.

use ferrokern_abi::Arch;
use ferrokern_gpu::matmul::mma::{Job, Large, Medium, Shape, Small, Tiny};

use super::aligned::{ALIGNMENT, layouts};
use super::choice::Choice;
use super::{Stack, has_aligned_rows, launch};
use crate::base::{DType, Device, Result};
use crate::kernel::builtin::{self, Size};

pub fn runs_on(device: Device) -> bool {
    device.kernel_arch() >= Arch::SM_80
}

/// The kernel's name for this `tile`, if that fits the card's shared memory.
pub fn size(stack: &Stack<'_>, [m, n, _]: [usize; 3]) -> Option<Size> {
    let sizes = [
        (Size::Large, Large::TILE),
        (Size::Medium, Medium::TILE),
        (Size::Small, Small::TILE),
        (Size::Tiny, Tiny::TILE),
    ];
    let (size, tile) =
        sizes.into_iter().find(|(_, it)| [it.m as usize, it.n as usize] == [m, n])?;
    // Under `FERROKERN_ARCH`, only the tiles that fit a card of that architecture are used.
    let device = stack.stream.device();
    let limit = device.kernel_arch().shared_limit().map_or(u32::MAX, |bytes| bytes as u32);
    (tile.shared_bytes() <= limit.min(device.max_shared_bytes())).then_some(size)
}

/// Operands of 16 bits must be [`readable`](super::aligned::readable).
pub fn multiply(stack: &Stack<'_>, &Choice { tile, tiling, .. }: &Choice) -> Result<()> {
    let (&Stack { stream, a, b, .. }, dtype) = (stack, stack.dtype());
    let (device, size) =
        (stream.device(), size(stack, tile).expect("only a tile that fits is chosen"));
    let [a_along_k, b_along_k] = layouts(stack);
    let kernel = match dtype {
        DType::F64 if device.kernel_arch() >= Arch::SM_90 => builtin::matmul_mma_f64_sm90(size),
        DType::F64 => builtin::matmul_mma_f64(size),
        _ => builtin::matmul_mma(size, a_along_k, b_along_k, dtype),
    };
    let kernel = kernel.expect("every layout has a kernel");
    stack.write(tiling.splits, true, |array, c| {
        let (aligned, keeps_sums) = (has_aligned_rows(&c, ALIGNMENT), stack.keeps_sums(array));
        let job = Job { a, b, c, aligned, tiling, keeps_sums, bias: stack.bias() };
        // SAFETY: the stack lies in these arrays, and the tiling is for this kernel's tile.
        unsafe { launch(stream, kernel, tiling.pieces, &job, &stack.inputs(), &[array]) }
    })
}
