//! Shares out the tiles of an array among the blocks of a launch.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_abi::MAX_AXIS_LEN;

use super::shape::{Shape, padded};
use crate::entry::unrolled;
use crate::platform;
use crate::position::ThreadPosition;

/// The origins of this block's share of the tiles that cover an array of `shape`. Each tile goes to
/// exactly one block. It is for a kernel that only reads; [`Tiles`](super::Tiles) does the same for an
/// output.
#[inline(always)]
#[track_caller]
pub fn origins<S: Shape, const N: usize>(shape: [usize; N]) -> Origins<S, N> {
    assert!(
        N == 1 || shape.iter().all(|&len| len <= MAX_AXIS_LEN),
        "one of several axes must be shorter than 2^31"
    );
    #[cfg(target_os = "cuda")]
    platform::note_origins();
    Origins::new(shape, ThreadPosition::current(), false)
}

/// See [`origins`].
#[derive(Clone, Debug)]
pub struct Origins<S, const N: usize> {
    /// The number of tiles along each axis.
    pub(super) counts: [usize; N],
    /// The tiles are numbered in row-major order.
    next: usize,
    step: usize,
    end: usize,
    /// If set, the numbers fit 32 bits.
    is_usual: bool,
    shape: PhantomData<S>,
}

impl<S: Shape, const N: usize> Origins<S, N> {
    const LENGTHS: [usize; N] = padded(S::LENGTHS, 1);

    /// Block `b` of `n` gets the tiles `b`, `b + n` and so on. `sets_grid` says that there usually is a
    /// block for each tile.
    #[inline(always)]
    pub(super) fn new(shape: [usize; N], thread: ThreadPosition, sets_grid: bool) -> Self {
        let counts: [usize; N] = from_fn(|axis| shape[axis].div_ceil(Self::LENGTHS[axis]));
        // The end is below 2^63, and so is the number of blocks, so adding a step never overflows.
        let end = counts
            .iter()
            .fold(1, |all: usize, &count| all.wrapping_mul(count))
            .min(isize::MAX as usize);
        let ThreadPosition { block, blocks, .. } = thread;
        let most = if sets_grid { blocks.x } else { i32::MAX as u32 };
        let is_usual = platform::is_usual((blocks.y | blocks.z == 1) & (end <= most as usize));
        let (next, step) = match (is_usual, sets_grid) {
            // A step that passes every tile lets the compiler remove the loop over them.
            (true, true) => (block.x.into(), 1 << 63),
            (true, false) => (block.x.into(), blocks.x.into()),
            (false, _) => thread.block_in_grid(),
        };
        let end = if is_usual { end as u32 as usize } else { end };
        Self { counts, next: next as usize, step: step as usize, end, is_usual, shape: PhantomData }
    }
}

impl<S: Shape, const N: usize> Iterator for Origins<S, N> {
    type Item = [usize; N];

    #[inline(always)]
    fn next(&mut self) -> Option<[usize; N]> {
        if self.next >= self.end {
            return None;
        }
        let narrow = |number: usize| if self.is_usual { number as u32 as usize } else { number };
        let (mut rest, mut origin) = (narrow(self.next), [0; N]);
        for axis in unrolled((1..N).rev()) {
            // There is a tile, so no count is zero, and none is more than the number of tiles.
            let count = narrow(self.counts[axis]).max(1);
            (origin[axis], rest) = (rest % count * Self::LENGTHS[axis], rest / count);
        }
        origin[0] = rest * Self::LENGTHS[0];
        self.next += self.step;
        // Telling the compiler that they fit 31 bits saves it most of the arithmetic on them.
        Some(if N > 1 { origin.map(|at| at & i32::MAX as usize) } else { origin })
    }
}
