//! The elementwise kernels: one for each engine, family and dtype.
//!
//! The families differ in their dtypes and their number of operands, so each has a module with its
//! own `#[kernel]` functions. These share their names, so to the host they are three generic kernels.

use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::element::{Bool, Complex32, Complex64, Element};
use crate::map::{Family, flat, functions, strided, transposed};

/// With 16 lanes to a thread, ptxas would go just past the 32 registers that allow full occupancy.
const fn flat_blocks<T>() -> u32 {
    if size_of::<T>() == 2 { 8 } else { 0 }
}

/// Told this, ptxas takes the registers to have all of a thread's loads in flight. It would otherwise
/// aim at more blocks, whose tiles leave too little L1 cache for rows that are not aligned.
const TRANSPOSED_BLOCKS: u32 = 5;

macro_rules! flat_kernel {
    ([$($real:ident),*] [$($complex:ident),*] $family:ident) => {
        /// # Safety
        /// The launch must meet the conditions of [`flat::Job::run`].
        #[kernel(Map = [functions::$family], T = [$($real,)* $($complex,)*], block = THREADS, min_blocks = flat_blocks::<T>())]
        pub unsafe fn map_flat<Map: Family<T, N>, T: Element>(job: Constant<flat::Job<N>>) {
            // SAFETY: this kernel has the same contract.
            unsafe { job.run::<Map, T>() }
        }
    };
}

macro_rules! strided_kernel {
    ($types:tt $_complex:tt $family:ident) => {
        /// # Safety
        /// The launch must meet the conditions of [`strided::Job::run`].
        #[kernel(Map = [functions::$family], T = $types, block = THREADS)]
        pub unsafe fn map_strided<Map: Family<T, N>, T: Element>(job: Constant<strided::Job<N>>) {
            // SAFETY: this kernel has the same contract.
            unsafe { job.run::<Map, T>() }
        }
    };
}

macro_rules! transposed_kernel {
    ($types:tt $_complex:tt $family:ident) => {
        type TransposedJob = transposed::Job<N>;

        /// # Safety
        /// The launch must meet the conditions of [`transposed::Job::run`].
        #[kernel(Map = [functions::$family], T = $types, block = THREADS, min_blocks = TRANSPOSED_BLOCKS, shared_bytes = TransposedJob::shared_bytes(size_of::<T>()))]
        pub unsafe fn map_transposed<Map: Family<T, N>, T: Element>(job: Constant<TransposedJob>) {
            // SAFETY: this kernel has the same contract.
            unsafe { job.run::<Map, T>() }
        }
    };
}

macro_rules! kernels {
    ($real:tt $complex:tt flat $family:ident) => {
        flat_kernel!($real $complex $family);
        list_kernels!(MAP_FLAT_KERNEL);
    };
    ($real:tt $complex:tt every $family:ident) => {
        flat_kernel!($real $complex $family);
        strided_kernel!($real $complex $family);
        transposed_kernel!($real $complex $family);
        list_kernels!(MAP_FLAT_KERNEL, MAP_STRIDED_KERNEL, MAP_TRANSPOSED_KERNEL);
    };
    // Only the strided engine converts. The others copy 8-bit floats as `u8`, and the host copies complex numbers by their parts.
    (copies $family:ident) => {
        with_types!(ordered, flat_kernel! $family);
        with_types!(stored, strided_kernel! $family);
        with_types!(ordered, transposed_kernel! $family);
        list_kernels!(MAP_FLAT_KERNEL, MAP_STRIDED_KERNEL, MAP_TRANSPOSED_KERNEL);
    };
}

macro_rules! modules {
    ($($family:ident, $arity:literal { $($kernels:tt)* })*) => {
        $(
            #[allow(non_snake_case)]
            mod $family {
                use super::*;

                const N: usize = $arity;

                $($kernels)*
            }
        )*

        list_modules!($($family),*);
    };
}

macro_rules! families {
    ($($family:ident: [$types:ident; $arity:literal; $engines:ident] -> $_output:ident $_rows:tt)*) => {
        modules! {
            Identity, 1 { kernels!(copies Identity); }
            Mixed, 2 { kernels!([u64] [] every Mixed); }
            Selection, 3 { with_types!(all, kernels! flat Selection); }
            $($family, $arity { with_types!($types, kernels! $engines $family); })*
        }
    };
}

crate::elementwise_table!(families);
