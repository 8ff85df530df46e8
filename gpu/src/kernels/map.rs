//! The elementwise kernels: one for each engine, family and dtype.
//!
//! The families differ in their dtypes and their number of operands, so each has a module with its
//! own `#[kernel]` functions. These share their names, so to the host they are three generic kernels.

use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::element::{Bool, Element};
use crate::map::{Family, flat, functions, strided, transposed};

/// With 16 lanes to a thread, ptxas would go just past the 32 registers that allow full occupancy.
const fn flat_blocks<T>() -> u32 {
    if size_of::<T>() == 2 { 8 } else { 0 }
}

/// Told this, ptxas takes the registers to have all of a thread's loads in flight. It would otherwise
/// aim at more blocks, whose tiles leave too little L1 cache for rows that are not aligned.
const TRANSPOSED_BLOCKS: u32 = 5;

macro_rules! kernels {
    ($types:tt $family:ident, $arity:literal) => {
        kernels!($types $types $family, $arity);
    };
    ($strided_types:tt $types:tt $family:ident, $arity:literal) => {
        #[allow(non_snake_case)]
        mod $family {
            use super::*;

            const N: usize = $arity;
            type TransposedJob = transposed::Job<N>;

            /// # Safety
            /// The launch must meet the conditions of [`flat::Job::run`].
            #[kernel(Map = [functions::$family], T = $types, block = THREADS, min_blocks = flat_blocks::<T>())]
            pub unsafe fn map_flat<Map: Family<T, N>, T: Element>(job: Constant<flat::Job<N>>) {
                // SAFETY: this kernel has the same contract.
                unsafe { job.run::<Map, T>() }
            }

            /// # Safety
            /// The launch must meet the conditions of [`strided::Job::run`].
            #[kernel(Map = [functions::$family], T = $strided_types, block = THREADS)]
            pub unsafe fn map_strided<Map: Family<T, N>, T: Element>(job: Constant<strided::Job<N>>) {
                // SAFETY: this kernel has the same contract.
                unsafe { job.run::<Map, T>() }
            }

            /// # Safety
            /// The launch must meet the conditions of [`transposed::Job::run`].
            #[kernel(Map = [functions::$family], T = $types, block = THREADS, min_blocks = TRANSPOSED_BLOCKS, shared_bytes = TransposedJob::shared_bytes(size_of::<T>()))]
            pub unsafe fn map_transposed<Map: Family<T, N>, T: Element>(job: Constant<TransposedJob>) {
                // SAFETY: this kernel has the same contract.
                unsafe { job.run::<Map, T>() }
            }
        }
    };
}

macro_rules! copies {
    ($types:tt) => {
        with_types!(stored, kernels! $types Identity, 1);
    };
}

macro_rules! families {
    ($($family:ident: [$types:ident; $arity:literal] -> $_output:ident $_rows:tt)*) => {
        // Only the strided engine converts. The others copy 8-bit floats as `u8`.
        with_types!(all, copies!);
        kernels!([u64] Mixed, 2);
        $(with_types!($types, kernels! $family, $arity);)*
        families!(@list Identity Mixed $($family)*);
    };
    (@list $($family:ident)*) => {
        list_kernels! {
            $($family::MAP_FLAT_KERNEL, $family::MAP_STRIDED_KERNEL, $family::MAP_TRANSPOSED_KERNEL),*
        }
    };
}

crate::elementwise_table!(families);
