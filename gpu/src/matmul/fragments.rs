//! Writes sums that a warp holds as tensor cores leave them.

use core::array::from_fn;

use ferrokern_std::float::Half;
use ferrokern_std::{vector, warp};

use super::{Bias, Target};
use crate::element::{DType, Element, bf16, f16};

/// A warp's rows come in bands of this many.
pub const BAND: u32 = 16;
pub const MAX_BANDS: usize = 4;

/// A lane's share of up to 64 x 64: for each band, four for each 8 columns.
pub type Sums<Sum> = [[[Sum; 4]; 2 * MAX_BANDS]; MAX_BANDS];

/// One matrix of a stack of results.
pub struct Results<'a> {
    pub target: &'a Target,
    pub matrix: u32,
    /// Its rows and columns.
    pub size: [u32; 2],
    /// Whether its rows are aligned to 16 bytes.
    pub aligned: bool,
}

impl Results<'_> {
    /// Writes so many rows and columns from `corner` on, as far as they lie inside the matrix.
    ///
    /// # Safety
    /// As for [`write_band`](Self::write_band).
    #[inline(always)]
    pub unsafe fn write<Out: Element, Sum: Element>(
        &self,
        corner: [u32; 2],
        [rows, columns]: [u32; 2],
        sums: &Sums<Sum>,
    ) {
        // LLVM would not unroll a loop this long, and would then keep the sums on a stack.
        macro_rules! bands {
            ($($i:literal)*) => {$(
                if $i < rows / BAND {
                    let sums = sums[$i][..columns as usize / 8].as_flattened();
                    // SAFETY: the caller's promise.
                    unsafe { self.write_band::<Out, _>([corner[0] + $i * BAND, corner[1]], sums) };
                }
            )*};
        }
        bands!(0 1 2 3);
    }

    /// Writes one band, of any number of columns.
    ///
    /// # Safety
    /// The whole warp must make this call, and alone have these elements. The matrix must be of
    /// `Out`, and a band of 16-bit values be a multiple of 32 columns.
    #[inline(always)]
    pub unsafe fn write_band<Out: Element, Sum: Element>(&self, corner: [u32; 2], sums: &[Sum]) {
        let (lane, [m, n]) = (warp::lane_id(), self.size);
        let rows = [0, 8].map(|down| corner[0] + down + lane / 4);
        let starts =
            rows.map(|row| self.target.at::<Out>(self.matrix, row.into(), corner[1].into()));
        let (pairs, place) = (sums.as_chunks::<2>().0, lane as usize % 4);
        let pair = |i: usize| pairs[i].map(Sum::cast::<Out>);
        let is_whole =
            self.aligned && corner[0] + BAND <= m && corner[1] + 2 * sums.len() as u32 <= n;
        // SAFETY: only elements inside the matrix are written, each by one lane.
        unsafe {
            if is_whole && size_of::<Out>() == 2 {
                // Pairs alone would fill only half of each 32 bytes that the cache writes.
                for i in 0..pairs.len() / 4 {
                    let own = from_fn(|j| narrow_pair::<Out, _>(pairs[i / 2 * 8 + 2 * j + i % 2]));
                    vector::store(starts[i % 2].add(i / 2 * 32 + place * 8).cast(), transpose(own));
                }
            } else if is_whole {
                for i in 0..pairs.len() {
                    vector::store(starts[i % 2].add(i / 2 * 8 + place * 2), pair(i));
                }
            } else {
                let room = rows.map(|row| if row < m { n.saturating_sub(corner[1]) } else { 0 });
                for i in 0..pairs.len() {
                    for next in 0..2 {
                        let column = i / 2 * 8 + place * 2 + next;
                        if (column as u32) < room[i % 2] {
                            starts[i % 2].add(column).write(pair(i)[next]);
                        }
                    }
                }
            }
        }
    }
}

/// Adds the bias to the sums of so many rows and columns, which start at `column` of the matrix.
///
/// # Safety
/// The bias must be given, and be a valid array of `T`.
#[inline(always)]
pub unsafe fn add_bias<T: Element, Sum: Element>(
    bias: &Bias,
    column: u32,
    [rows, columns]: [u32; 2],
    sums: &mut Sums<Sum>,
) {
    let first = column + warp::lane_id() % 4 * 2;
    for j in 0..columns as usize / 8 {
        // SAFETY: the caller guarantees that the bias is valid.
        let pair = [0, 1].map(|next| unsafe { bias.at::<T, Sum>(first + 8 * j as u32 + next) });
        for i in 0..(rows / BAND) as usize {
            sums[i][j] = from_fn(|place| sums[i][j][place].plus(pair[place % 2]));
        }
    }
}

/// Two 16-bit floats as one word. That conversion is four times as fast as two single ones.
#[inline(always)]
fn narrow_pair<Out: Element, Sum: Element>([first, second]: [Sum; 2]) -> u32 {
    match Out::DTYPE {
        DType::BF16 => bf16::narrow_pair(first.cast(), second.cast()),
        _ => f16::narrow_pair(first.cast(), second.cast()),
    }
}

/// Among each four lanes, value `j` of lane `i` becomes value `i` of lane `j`.
#[inline(always)]
fn transpose(mut values: [u32; 4]) -> [u32; 4] {
    for (bit, lows) in [(1, [0, 2]), (2, [0, 1])] {
        let is_high = warp::lane_id() & bit as u32 != 0;
        for low in lows {
            let (first, second) = (values[low], values[low + bit]);
            let taken = warp::shuffle_xor(if is_high { first } else { second }, bit as u32);
            (values[low], values[low + bit]) =
                if is_high { (taken, second) } else { (first, taken) };
        }
    }
    values
}
