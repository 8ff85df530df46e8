//! Operations that remove axes.

use std::ops::RangeFull;

use super::{run, run_into};
use crate::base::{PerAxis, Result};
use crate::ops::{Reduce, Reduction};
use crate::runtime::{DynArray, Stream};
use crate::typed::access::{Access, Writable};
use crate::typed::array::Array;
use crate::typed::element::{Element, Value};

/// The axes to reduce: `..` for all, or an integer, or an array or slice of them. Negative ones count from the end.
///
/// ```
/// use ferrokern::Axes;
///
/// # let stream = ferrokern::Device::preferred()?.default_stream();
/// let x = ferrokern::Array::full(&stream, &[2, 3, 4], 1u8)?;
/// assert_eq!(ferrokern::sum(&stream, &x, ..)?.item(&stream)?, 24u64);
/// assert_eq!(ferrokern::sum(&stream, &x, [0, 2])?.shape(), [3]);
/// assert_eq!(ferrokern::sum(&stream, &x, Axes::kept(-1))?.shape(), [2, 3, 1]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Axes {
    chosen: Option<PerAxis<isize>>,
    are_kept: bool,
}

impl Axes {
    /// The same axes, but they stay in the result, with length one.
    pub fn kept(axes: impl Into<Self>) -> Self {
        Self { are_kept: true, ..axes.into() }
    }

    fn plan<'a>(&self, reduction: Reduction, x: &'a DynArray) -> Result<Reduce<'a>> {
        reduction.plan(x, self.chosen.as_deref(), self.are_kept)
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { chosen: None, are_kept: false }
    }
}

macro_rules! from_integers {
    ($($ty:ty),*) => {$(
        impl From<&[$ty]> for Axes {
            fn from(axes: &[$ty]) -> Self {
                let axes = axes.iter().map(|&axis| isize::try_from(axis).unwrap_or(isize::MAX));
                Self { chosen: Some(axes.collect()), are_kept: false }
            }
        }

        impl<const N: usize> From<[$ty; N]> for Axes {
            fn from(axes: [$ty; N]) -> Self {
                axes[..].into()
            }
        }

        impl From<$ty> for Axes {
            fn from(axis: $ty) -> Self {
                [axis].into()
            }
        }
    )*};
}

from_integers!(i32, isize, usize);

macro_rules! functions {
    ($($(#[doc = $doc:literal])* $name:ident, $into:ident<$bound:ident> -> $result:ty = $reduction:ident;)*) => {$(
        $(#[doc = $doc])*
        pub fn $name<T: $bound>(
            stream: &Stream,
            x: &Array<T, impl Access>,
            axes: impl Into<Axes>,
        ) -> Result<Array<$result>> {
            run(stream, &axes.into().plan(Reduction::$reduction, &x.untyped)?)
        }

        #[doc = concat!("[`", stringify!($name), "`], written to `out`.")]
        pub fn $into<T: $bound>(
            stream: &Stream,
            x: &Array<T, impl Access>,
            axes: impl Into<Axes>,
            out: &mut Array<$result, impl Writable>,
        ) -> Result<()> {
            run_into(stream, &axes.into().plan(Reduction::$reduction, &x.untyped)?, out)
        }
    )*};
}

functions! {
    /// The sum along some [`Axes`], with the same bits in every run. Floats are added up in `f64`.
    sum, sum_into<Value> -> T::Sum = Sum;
    /// The mean along some [`Axes`].
    mean, mean_into<Value> -> T::Mean = Mean;
    /// The product along some [`Axes`]. Floats are multiplied in `f64`.
    prod, prod_into<Element> -> T::Sum = Product;
    /// The mean of the squared deviations from the mean along some [`Axes`], in one pass.
    variance, variance_into<Element> -> f64 = Variance;
    /// The smallest element along some [`Axes`], or NaN if there is one.
    min, min_into<Element> -> T = Min;
    /// The largest element along some [`Axes`], or NaN if there is one.
    max, max_into<Element> -> T = Max;
    /// The position of the first NaN, or else of the first smallest element. Over several [`Axes`]
    /// it counts in row-major order.
    argmin, argmin_into<Element> -> i64 = ArgMin;
    /// The position of the first NaN, or else of the first largest element. Over several [`Axes`]
    /// it counts in row-major order.
    argmax, argmax_into<Element> -> i64 = ArgMax;
}
