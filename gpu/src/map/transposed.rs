//! The engine for inputs of one type, where an input's fastest axis is not the output's.
//!
//! A block takes a square of those two axes. It reads each input in that input's own direction,
//! into shared memory, and writes the output in the output's. Every access then fills whole lines.

use core::array::from_fn;

use ferrokern_std::{shared, thread};

use super::Family;
use super::flat::Input;
use crate::THREADS;
use crate::axes::{Axes, Axis, Divisor, Offsets};
use crate::element::Element;

const MAX_SIDE: u32 = 64;
const MAX_PASSES: usize = (MAX_SIDE * MAX_SIDE / THREADS) as usize;

/// What to compute.
#[repr(C)]
pub struct Job<const N: usize> {
    /// The output's first element. It may be one of the inputs, but not overlap one otherwise.
    pub output: *mut u8,
    /// The operands.
    pub inputs: [Input; N],
    /// For each of them, whether the second axis of the square is its faster one.
    pub crossed: [bool; N],
    /// The function's number in the kernel's family.
    pub operation: u32,
    /// The axes of the square, the output's fastest first.
    pub square: [Axis<N>; 2],
    /// How many squares there are along each.
    pub squares: [Divisor; 2],
    /// The other axes.
    pub others: Axes<N>,
}

impl<const N: usize> Job<N> {
    /// The side of a square, for elements of this size.
    pub const fn side(size: usize) -> u32 {
        if N * size <= 8 { MAX_SIDE } else { MAX_SIDE / 2 }
    }

    /// The dynamic shared memory that a block needs.
    pub const fn shared_bytes(size: usize) -> usize {
        N * (Self::side(size) * Self::pitch(size)) as usize * size
    }

    /// The elements from one line of a tile to the next. The padding avoids bank conflicts in a column.
    const fn pitch(size: usize) -> u32 {
        Self::side(size) + 4usize.div_ceil(size) as u32
    }

    /// Does one thread's share.
    ///
    /// # Safety
    /// The job must describe valid inputs of `T` and an output of `F::Output`, and `operation` must
    /// be one of `F`'s. The grid must have a block of [`THREADS`] for each square, with
    /// [`shared_bytes`](Self::shared_bytes).
    #[inline(always)]
    pub unsafe fn run<F: Family<T, N>, T: Element>(&self) {
        let (side, pitch) = (Self::side(size_of::<T>()), Self::pitch(size_of::<T>()));
        let (origin, room) = self.locate_square(side);
        let (along, line) = Self::thread_position(side);
        let spacing = THREADS / side;
        let tile = Self::tile::<T>;

        // SAFETY: the caller guarantees the arrays and the shared memory. The barrier comes between
        // the writes to the tiles and their reads. Only elements inside the output are written, and
        // only after all of the square has been read.
        unsafe {
            self.load_tiles::<T>(&origin, room);
            thread::sync_threads();

            let [fast, slow] = self.square.map(|axis| axis.strides.output);
            let first =
                self.output.wrapping_offset((origin.output + i64::from(along) * fast) as isize);
            let lines = if along < room[0] { room[1].saturating_sub(line) } else { 0 };
            let line = |pass: u32| line + pass * spacing;
            F::apply(
                self.operation,
                lines.div_ceil(spacing),
                |pass| from_fn(|i| tile(i).add((line(pass) * pitch + along) as usize).read()),
                |pass, result| {
                    let target = first.offset((i64::from(line(pass)) * slow) as isize);
                    target.cast::<F::Output>().write(result);
                },
            );
        }
    }

    /// Copies this thread's share of each input's square to its tile, in the output's orientation.
    ///
    /// # Safety
    /// The job and the launch must be as for [`run`](Self::run), and `origin` and `room` must be
    /// those of this block's square.
    // On `sim` all families share one copy, which is much quicker to compile.
    #[cfg_attr(any(target_os = "cuda", not(feature = "builtins")), inline(always))]
    unsafe fn load_tiles<T: Element>(&self, origin: &Offsets<N>, room: [u32; 2]) {
        let (side, pitch) = (Self::side(size_of::<T>()), Self::pitch(size_of::<T>()));
        let (along, line) = Self::thread_position(side);
        let (spacing, passes) = (THREADS / side, (side * side / THREADS) as usize);

        let mut values = [[T::ZERO; MAX_PASSES]; N];
        for i in 0..N {
            let (input, strides) = (self.inputs[i], self.square.map(|axis| axis.strides.inputs[i]));
            let orient = |[a, b]: [i64; 2]| if self.crossed[i] { [b, a] } else { [a, b] };
            let ([fast, slow], [length, lines]) = (orient(strides), orient(room.map(i64::from)));
            let offset = origin.inputs[i] + i64::from(along) * fast + i64::from(line) * slow;
            let mut source = input.address.wrapping_offset(offset as isize);
            let is_read = along < length as u32 && !input.address.is_null();
            let lines = if is_read { (lines as u32).saturating_sub(line) } else { 0 };
            for pass in 0..passes as u32 {
                values[i][pass as usize] = match pass * spacing < lines {
                    // SAFETY: `lines` is zero unless `along` is inside the array, and counts only
                    // the lines that are inside it.
                    true => unsafe { source.cast::<T>().read() },
                    false => T::from_word(input.constant),
                };
                source = source.wrapping_offset((i64::from(spacing) * slow) as isize);
            }
        }
        for i in 0..N {
            let (fast, slow) = if self.crossed[i] { (pitch, 1) } else { (1, pitch) };
            for pass in 0..passes {
                let index = along * fast + (line + pass as u32 * spacing) * slow;
                // SAFETY: the index is inside the tile, and no other thread has it.
                unsafe { Self::tile::<T>(i).add(index as usize).write(values[i][pass]) };
            }
        }
    }

    /// This thread's position along a line, which stays the same, and its line in the first pass.
    #[inline(always)]
    fn thread_position(side: u32) -> (u32, u32) {
        (thread::thread_idx_x() % side, thread::thread_idx_x() / side)
    }

    /// The tile in shared memory that holds the square of input `i`.
    #[inline(always)]
    fn tile<T>(i: usize) -> *mut T {
        let len = Self::side(size_of::<T>()) * Self::pitch(size_of::<T>());
        shared::dynamic_shared_mem::<T>().wrapping_add(i * len as usize)
    }

    /// Where this block's square starts, and how much of each side lies inside the arrays.
    #[inline(always)]
    fn locate_square(&self, side: u32) -> (Offsets<N>, [u32; 2]) {
        // A grid has fewer than 2^31 blocks.
        let (rest, column) = self.squares[0].split_small(thread::block_idx_x().into());
        let (other, row) = self.squares[1].split_small(rest);
        let (mut origin, mut room) = (self.others.locate_in_small(other), [0; 2]);
        for (i, square) in [column, row].into_iter().enumerate() {
            let start = square * u64::from(side);
            origin.advance(&self.square[i].strides, start);
            room[i] = (self.square[i].len.get() - start).min(side.into()) as u32;
        }
        (origin, room)
    }
}
