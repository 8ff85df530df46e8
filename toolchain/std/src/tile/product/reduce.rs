//! Reductions of a matrix along either axis.

use core::any::TypeId;
use core::mem::transmute_copy;
use core::ops::Add;

use ferrokern_abi::pipeline::Form;

use super::Matrix;
use super::current::is_alone;
use super::fragments::{Fragments, Place};
use super::roles::{form, is_producer, lane, warp, warps};
use super::scratch::Scratch;
use crate::Plain;
use crate::entry::unrolled;
use crate::platform::{self, Shuffle};
use crate::tile::Pure;
use crate::tile::reduce::{larger, smaller};

/// [`larger`], in one instruction for an `f32`.
#[inline(always)]
fn maximum<T: Plain + PartialOrd>(a: T, b: T) -> T {
    if TypeId::of::<T>() != TypeId::of::<f32>() {
        return larger(a, b);
    }
    // SAFETY: `T` is `f32`.
    unsafe { transmute_copy(&platform::maximum_f32(transmute_copy(&a), transmute_copy(&b))) }
}

macro_rules! usual_reductions {
    ($what:literal, $reduce:ident -> $result:ty: $sum:ident, $max:ident, $min:ident) => {
        usual_reductions!(
            "The sum of each ",
            $what,
            ".",
            $reduce,
            $result,
            $sum,
            Add::add,
            Add<Output = T>
        );
        usual_reductions!(
            "The largest item of each ",
            $what,
            ", or NaN if any is.",
            $reduce,
            $result,
            $max,
            maximum,
            PartialOrd
        );
        usual_reductions!(
            "The smallest item of each ",
            $what,
            ", or NaN if any is.",
            $reduce,
            $result,
            $min,
            smaller,
            PartialOrd
        );
    };
    ($before:literal, $what:literal, $after:literal, $reduce:ident, $result:ty, $name:ident, $combine:expr, $bound:path) => {
        #[doc = concat!($before, $what, $after)]
        #[inline(always)]
        #[track_caller]
        pub fn $name(&self) -> $result
        where
            T: $bound,
        {
            self.$reduce($combine)
        }
    };
}

/// Combines `item(0)` up to `item(count - 1)`.
#[inline(always)]
fn fold<T>(count: usize, item: impl Fn(usize) -> T, combine: impl Fn(T, T) -> T) -> T {
    unrolled(1..count).fold(item(0), |all, next| combine(all, item(next)))
}

impl<T: Plain, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Combines the items of each row. `combine` should be associative and commutative. The order is the
    /// same on every run.
    #[inline(always)]
    #[track_caller]
    pub fn row_reduce(&self, combine: impl Fn(T, T) -> T + Pure) -> Matrix<T, R, 1> {
        let (own, [_, width]) = (self.reader(), Fragments::<R, C>::extent());
        // SAFETY: the row is one of the consumer's, and so is each of these columns.
        let item = |down, across| unsafe { own.get(Place { down, across }) };
        // Before Hopper, a warp that waits for each step of one long chain issues no `mma.sync` meanwhile.
        let chains = if C > 1 && !is_alone() && form() == Form::Ampere { 2 } else { 1 };
        let of_lanes = Matrix::from_closure(|at| {
            let chain =
                |first| fold(width / chains, |step| item(at.down, step * chains + first), &combine);
            if chains == 2 { combine(chain(0), chain(1)) } else { chain(0) }
        });
        if is_alone() || C == 1 { of_lanes } else { of_lanes.across_lanes([1, 2], &combine) }
    }

    /// Combines the items of each column, as [`row_reduce`](Self::row_reduce) does. A column spans all
    /// warps, so this waits for them, and is much slower.
    #[inline(always)]
    #[track_caller]
    pub fn column_reduce(&self, combine: impl Fn(T, T) -> T + Pure) -> Matrix<T, 1, C> {
        let (own, [height, _]) = (self.reader(), Fragments::<R, C>::extent());
        // SAFETY: the column is one of the consumer's, and so is each of these rows.
        let item = |down, across| unsafe { own.get(Place { down, across }) };
        let of_lanes =
            Matrix::from_closure(|at| fold(height, |down| item(down, at.across), &combine));
        if is_alone() || R == 1 {
            return of_lanes;
        }
        let of_warps = of_lanes.across_lanes([4, 8, 16], &combine);
        if is_producer() {
            return of_warps;
        }
        let own = of_warps.reader();
        let offset = |warp: usize, at| warp * C + Fragments::<1, C>::index(at)[1];
        // SAFETY: each warp writes its own row of the scratch, and reads all rows once they are written.
        unsafe {
            let scratch = Scratch::written(warps() * C * size_of::<T>(), |to| {
                if lane() < 4 && (C > 1 || lane() == 0) {
                    Fragments::<1, C>::each(|at| {
                        to.cast::<T>().add(offset(warp(), at)).write(own.get(at))
                    });
                }
            });
            let all = scratch.contents().cast::<T>();
            Matrix::from_closure(|at| {
                fold(warps(), |warp| all.add(offset(warp, at)).read(), &combine)
            })
        }
    }

    usual_reductions!("row", row_reduce -> Matrix<T, R, 1>: row_sum, row_max, row_min);
    usual_reductions!("column", column_reduce -> Matrix<T, 1, C>: column_sum, column_max, column_min);

    /// Combines each item with those of the lanes whose numbers differ in these `bits`. Each shuffle lies
    /// between two closures, so no lane can be missing from it because it has panicked.
    #[inline(always)]
    #[track_caller]
    fn across_lanes<const STEPS: usize>(
        mut self,
        bits: [u32; STEPS],
        combine: impl Fn(T, T) -> T,
    ) -> Self {
        for bit in unrolled(bits) {
            let own = self.reader();
            let exchange = |item| platform::shuffle(Shuffle::Xor, u32::MAX, item, bit, 32).0;
            // SAFETY: the places are a consumer's, of this shape.
            let other = Self::from_places(|at| exchange(unsafe { own.get(at) }));
            let other = other.reader();
            // SAFETY: the places are a consumer's, of this shape.
            self = Self::from_closure(|at| unsafe { combine(own.get(at), other.get(at)) });
        }
        self
    }
}
