//! The order in which persistent blocks take the tiles of an output.

use core::array::from_fn;

use ferrokern_abi::pipeline::Ring;

use super::current::is_alone;
use super::roles::check_place;
use super::signals::Slot;
use crate::entry::unrolled;
use crate::platform;
use crate::position::ThreadPosition;
use crate::tile::shape::padded;

/// This many rows of tiles are taken together, a column at a time. The blocks that run at one time then
/// share both operands in the L2 cache.
const GROUP: u32 = 8;

/// Gives all threads of a block its tiles, in turn. Only the producer follows the [`Schedule`], and tells the
/// consumers. That saves them its registers, and its divisions between tiles.
pub(super) struct Turns<const N: usize> {
    schedule: Schedule<N>,
    slot: Slot,
    /// The parity of the slot's last use.
    parity: u32,
}

impl<const N: usize> Turns<N> {
    /// `counts` are the tiles along each axis, of which there must be fewer than 2^31 in all.
    ///
    /// # Safety
    /// `ring` must be that of an output, whose slot nothing else uses.
    #[inline(always)]
    pub unsafe fn new(counts: [usize; N], ring: Ring) -> Self {
        Self { schedule: Schedule::new(counts), slot: Slot(ring.first_slot.into()), parity: 1 }
    }

    #[inline(always)]
    pub fn counts(&self) -> [u32; N] {
        self.schedule.counts
    }

    /// The next tile, as its number along every axis.
    #[inline(always)]
    #[track_caller]
    pub fn next(&mut self) -> Option<[u32; N]> {
        const END: u32 = u32::MAX;
        check_place();
        let mut next = || self.schedule.next().unwrap_or([END; N]);
        self.parity ^= 1;
        // SAFETY: all threads take the same path, and the slot is this one's.
        let tile = if is_alone() { next() } else { unsafe { self.slot.tell(self.parity, next) } };
        (tile[0] != END).then_some(tile)
    }
}

/// The index of the first item of the `tile` with these numbers.
#[inline(always)]
pub(super) fn origin_of<const N: usize>(tile: [u32; N], shape: [usize; 2]) -> [usize; N] {
    let lengths = padded::<_, N>(&shape, 1);
    // Telling the compiler that they fit 31 bits saves it most of the arithmetic on them.
    from_fn(|axis| (tile[axis] as usize * lengths[axis]) & i32::MAX as usize)
}

/// Yields the caller's block's tiles. With any grid, each tile goes to exactly one block.
struct Schedule<const N: usize> {
    counts: [u32; N],
    total: u32,
    block: u32,
    blocks: u32,
    round: u32,
}

impl<const N: usize> Schedule<N> {
    #[inline(always)]
    fn new(counts: [usize; N]) -> Self {
        /// Any further blocks stay idle, so that no number overflows.
        const MOST_BLOCKS: u64 = 1 << 30;
        let ((block, blocks), counts) =
            (ThreadPosition::current().block_in_grid(), counts.map(|it| it as u32));
        let total = counts
            .iter()
            .fold(u32::from(block < MOST_BLOCKS), |all, &count| all.wrapping_mul(count));
        let [block, blocks] = [block % MOST_BLOCKS, blocks.min(MOST_BLOCKS)].map(|it| it as u32);
        Self { counts, total, block, blocks, round: 0 }
    }

    /// The number of the block's next tile, which may be past the last.
    ///
    /// With one tile to a row, the work often grows with the row, as in causal attention. A block then takes
    /// two numbers in succession, which stand for a late row and an early one. Only a last round that has
    /// at most one tile for each block goes without such pairs.
    #[inline(always)]
    fn number(&self) -> u32 {
        let first_of_pairs = self.round / 2 * 2 * self.blocks;
        match self.counts[N - 1] == 1 && first_of_pairs + self.blocks < self.total {
            true => first_of_pairs + 2 * self.block + self.round % 2,
            false => self.round * self.blocks + self.block,
        }
    }
}

/// The quotient and the remainder. There is a tile, so no divisor is zero.
#[inline(always)]
fn divide(number: u32, by: u32) -> (u32, u32) {
    if number < by {
        // A block's first load waits for these divisions, and most have this result. Hiding the divisor keeps
        // LLVM from dividing anyway.
        return (0, number);
    }
    let by = platform::computed(by).max(1);
    (number / by, number % by)
}

impl<const N: usize> Iterator for Schedule<N> {
    type Item = [u32; N];

    #[inline(always)]
    fn next(&mut self) -> Option<[u32; N]> {
        let number = Some(self.number()).filter(|&number| number < self.total)?;
        self.round += 1;
        let [rows, columns] = from_fn(|axis| self.counts[N - 2 + axis]);
        let ((mut matrix, number), mut tile) = (divide(number, rows * columns), [0; N]);
        if columns == 1 {
            tile[N - 2] = if number.is_multiple_of(2) { rows - 1 - number / 2 } else { number / 2 };
        } else {
            let (group, number) = divide(number, GROUP.min(rows) * columns);
            let (column, row) = divide(number, GROUP.min(rows - group * GROUP));
            (tile[N - 2], tile[N - 1]) = (group * GROUP + row, column);
        }
        for axis in unrolled((1..N - 2).rev()) {
            (matrix, tile[axis]) = divide(matrix, self.counts[axis]);
        }
        if N > 2 {
            tile[0] = matrix;
        }
        Some(tile)
    }
}
