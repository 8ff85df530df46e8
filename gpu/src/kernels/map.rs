//! The elementwise kernels: one for each engine, family and dtype.
//!
//! They wait on memory, so they need many resident threads. `min_blocks = 0` leaves their registers
//! to ptxas, which aims for that. Under the default of 1 it takes up to half as many again.

#[cfg(not(target_os = "cuda"))]
use ferrokern_std::entry::{Instance, Kernel};
use ferrokern_std::prelude::*;

use crate::THREADS;
use crate::element::{Bool, Element};
use crate::map::functions::*;
use crate::map::{Family, flat, strided, transposed};

/// With 16 lanes to a thread, ptxas would go just past the 32 registers that allow full occupancy.
const fn flat_blocks<T>() -> u32 {
    if size_of::<T>() == 2 { 8 } else { 0 }
}

macro_rules! kernels {
    ($types:tt $family:ident, $arity:literal) => {
        const _: () = {
            const N: usize = $arity;

            /// # Safety
            /// The launch must meet the conditions of [`flat::Job::run`].
            #[kernel(Map = [$family], T = $types, block = THREADS, min_blocks = flat_blocks::<T>())]
            unsafe fn map_flat<Map: Family<T, N>, T: Element>(job: Constant<flat::Job<N>>) {
                // SAFETY: this kernel has the same contract.
                unsafe { job.run::<Map, T>() }
            }

            /// # Safety
            /// The launch must meet the conditions of [`strided::Job::run`].
            #[kernel(Map = [$family], T = $types, block = THREADS, min_blocks = 0)]
            unsafe fn map_strided<Map: Family<T, N>, T: Element>(job: Constant<strided::Job<N>>) {
                // SAFETY: this kernel has the same contract.
                unsafe { job.run::<Map, T>() }
            }

            /// # Safety
            /// The launch must meet the conditions of [`transposed::Job::run`].
            #[kernel(
                                Map = [$family],
                                T = $types,
                                block = THREADS,
                min_blocks = 0,
                                shared_bytes = transposed::Job::<N>::shared_bytes(size_of::<T>())
                            )]
            unsafe fn map_transposed<Map: Family<T, N>, T: Element>(
                job: Constant<transposed::Job<N>>,
            ) {
                // SAFETY: this kernel has the same contract.
                unsafe { job.run::<Map, T>() }
            }

            #[cfg(not(target_os = "cuda"))]
            impl Kernels for $family {
                const FLAT: &Kernel = &MAP_FLAT_KERNEL;
                const STRIDED: &Kernel = &MAP_STRIDED_KERNEL;
                const TRANSPOSED: &Kernel = &MAP_TRANSPOSED_KERNEL;
            }
        };
    };
}

/// A family's kernels, as compiled for the CPU.
#[cfg(not(target_os = "cuda"))]
trait Kernels {
    const FLAT: &Kernel;
    const STRIDED: &Kernel;
    const TRANSPOSED: &Kernel;
}

/// Defines a static with the instances of one engine's kernel in every family.
///
/// The families differ in their dtypes and their number of operands, so each has a `#[kernel]` of its
/// own. They share the name, so to the host they are one generic kernel.
macro_rules! joined {
    ($table:ident, $name:literal, $engine:ident, [$($family:ident),*]) => {
        #[cfg(not(target_os = "cuda"))]
        #[doc = concat!("The instances of the kernel `", $name, "`.")]
        pub static $table: Kernel = Kernel {
            name: $name,
            instances: &concatenated::<{ 0 $(+ $family::$engine.instances.len())* }>(
                &[$($family::$engine),*],
            ),
        };
    };
}

/// The first `LEN` instances of `kernels`, in order.
#[cfg(not(target_os = "cuda"))]
const fn concatenated<const LEN: usize>(kernels: &[&Kernel]) -> [Instance; LEN] {
    let mut all = [kernels[0].instances[0]; LEN];
    let (mut filled, mut kernel) = (0, 0);
    while filled < LEN {
        let instances = kernels[kernel].instances;
        all.split_at_mut(filled).1.split_at_mut(instances.len()).0.copy_from_slice(instances);
        filled += instances.len();
        kernel += 1;
    }
    all
}

macro_rules! families {
    ($($family:ident: [$types:ident; $arity:literal] -> $_output:ident $_rows:tt)*) => {
        with_types!(all, kernels! Identity, 1);
        kernels!([u64] Mixed, 2);
        $(with_types!($types, kernels! $family, $arity);)*

        joined!(MAP_FLAT_KERNEL, "map_flat", FLAT, [Identity, Mixed, $($family),*]);
        joined!(MAP_STRIDED_KERNEL, "map_strided", STRIDED, [Identity, Mixed, $($family),*]);
        joined!(MAP_TRANSPOSED_KERNEL, "map_transposed", TRANSPOSED, [Identity, Mixed, $($family),*]);
    };
}

crate::elementwise_table!(families);
