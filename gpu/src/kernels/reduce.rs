//! The kernels of the built-in reductions.

use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::element::{Bool, Element};
use crate::reduce::ops::{ArgMax, ArgMin, Max, Mean, Min, Sum};
use crate::reduce::{Job, Reduction, columns, group_shared_bytes, merge, rows, short};

macro_rules! kernels {
    ($types:tt $($kernel:ident = $engine:ident, shared_bytes = $shared_bytes:expr;)*) => {$(
        #[doc = concat!("Runs [`", stringify!($engine), "`].")]
        ///
        /// # Safety
        /// The job and the grid must be as that module's `run` requires.
        #[kernel(
            Reduce = [Sum, Mean, Min, Max, ArgMin, ArgMax],
            T = $types,
            block = THREADS,
            shared_bytes = $shared_bytes,
        )]
        pub unsafe fn $kernel<Reduce: Reduction<T>, T: Element>(job: Constant<Job>) {
            // SAFETY: the caller guarantees the job and the grid, and the signature states the rest.
            unsafe { $engine::run::<Reduce, T>(&job) }
        }
    )*};
}

with_types! { all, kernels!
    reduce_rows = rows, shared_bytes = group_shared_bytes::<Reduce, T>();
    reduce_short = short, shared_bytes = 0;
    reduce_columns = columns, shared_bytes = columns::shared_bytes::<Reduce, T>();
    reduce_merge = merge, shared_bytes = group_shared_bytes::<Reduce, T>();
}

list_kernels!(REDUCE_ROWS_KERNEL, REDUCE_SHORT_KERNEL, REDUCE_COLUMNS_KERNEL, REDUCE_MERGE_KERNEL);
