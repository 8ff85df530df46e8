//! The kernels of the built-in reductions. As for the elementwise kernels, each list of dtypes has a module.

use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::element::{Bool, Element};
use crate::reduce::ops::{ArgMax, ArgMin, Max, Mean, Min, Product, Sum, Variance};
use crate::reduce::{Job, Reduction, columns, group_shared_bytes, merge, rows, short};

/// For the three `f64` of a variance, ptxas must be told to leave room for this many `blocks`. Zero leaves it to ptxas.
const fn if_large<Reduce: Reduction<T>, T: Element>(blocks: u32) -> u32 {
    if size_of::<Reduce::State>() > 16 { blocks } else { 0 }
}

macro_rules! kernels {
    ($types:tt [$($_complex:ident),*] $reductions:tt) => {
        kernels! { @each $types $reductions
            reduce_rows = rows, blocks = 4, shared_bytes = group_shared_bytes::<Reduce, T>();
            reduce_short = short, blocks = 2, shared_bytes = 0;
            reduce_columns = columns, blocks = 2, shared_bytes = columns::shared_bytes::<Reduce, T>();
            reduce_merge = merge, blocks = 2, shared_bytes = group_shared_bytes::<Reduce, T>();
        }

        list_kernels!(REDUCE_ROWS_KERNEL, REDUCE_SHORT_KERNEL, REDUCE_COLUMNS_KERNEL, REDUCE_MERGE_KERNEL);
    };
    (@each $types:tt $reductions:tt $($kernel:ident = $engine:ident, blocks = $blocks:literal, shared_bytes = $shared_bytes:expr;)*) => {$(
        #[doc = concat!("Runs [`", stringify!($engine), "`].")]
        ///
        /// # Safety
        /// The job and the grid must be as that module's `run` requires.
        #[kernel(Reduce = $reductions, T = $types, block = THREADS, min_blocks = if_large::<Reduce, T>($blocks), shared_bytes = $shared_bytes)]
        pub unsafe fn $kernel<Reduce: Reduction<T>, T: Element>(job: Constant<Job>) {
            // SAFETY: the caller guarantees the job and the grid, and the signature states the rest.
            unsafe { $engine::run::<Reduce, T>(&job) }
        }
    )*};
}

mod common {
    use super::*;

    with_types!(ordered, kernels![Sum, Mean, Min, Max, ArgMin, ArgMax]);
}

// For these two, the host converts the other dtypes first.

mod product {
    use super::*;

    kernels!([i64, f32, f64] [] [Product]);
}

mod variance {
    use super::*;

    kernels!([u8, f32, f64] [] [Variance]);
}

list_modules!(common, product, variance);
