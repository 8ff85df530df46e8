//! Values that many threads update at once, in global or shared memory.
//!
//! The integer types are those of `core`.

mod scoped;

pub use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64, Ordering};

pub use scoped::{BlockAtomicF32, BlockAtomicF64, SystemAtomicF32, SystemAtomicF64};

use core::sync::atomic::{AtomicU16, fence};

use crate::{bf16, f16, platform};

/// Gives a relaxed `operation` the memory ordering `order`.
#[inline(always)]
fn ordered<T>(order: Ordering, operation: impl FnOnce() -> T) -> T {
    if !matches!(order, Ordering::Relaxed | Ordering::Acquire) {
        fence(order);
    }
    let old = operation();
    if !matches!(order, Ordering::Relaxed | Ordering::Release) {
        fence(Ordering::Acquire);
    }
    old
}

/// On a GPU, `AtomicU16::swap` would rewrite the whole 32-bit word, half of which may lie outside
/// the array.
#[inline(always)]
fn swap_u16(cell: &AtomicU16, value: u16, order: Ordering) -> u16 {
    ordered(order, || platform::update_u16(cell, |_| value))
}

macro_rules! atomic_float {
    ($name:ident, $float:ident, $bits:ident, $add:ident, $swap:path) => {
        #[doc = concat!("An `", stringify!($float), "` that many threads may update at once.")]
        ///
        /// Additions arrive in any order, so a sum's rounding varies from run to run.
        #[repr(transparent)]
        #[derive(Default)]
        pub struct $name($bits);

        impl $name {
            /// An atomic that holds `value`.
            pub const fn new(value: $float) -> Self {
                Self($bits::new(value.to_bits()))
            }

            /// Views the value at `pointer` as an atomic.
            ///
            /// # Safety
            /// `pointer` must be aligned and valid for `'a`. During `'a`, every access to it must
            /// be atomic.
            #[inline(always)]
            pub unsafe fn from_ptr<'a>(pointer: *mut $float) -> &'a Self {
                // SAFETY: `Self` has the size and alignment of the float. The caller guarantees
                // that the pointer is valid for `'a` and is only accessed atomically.
                unsafe { &*pointer.cast() }
            }

            /// The value, once no other thread can reach it.
            pub fn into_inner(self) -> $float {
                $float::from_bits(self.0.into_inner())
            }

            /// Reads the value.
            #[inline(always)]
            pub fn load(&self, order: Ordering) -> $float {
                $float::from_bits(self.0.load(order))
            }

            /// Replaces the value.
            #[inline(always)]
            pub fn store(&self, value: $float, order: Ordering) {
                self.0.store(value.to_bits(), order);
            }

            /// Replaces the value, and returns the old one.
            #[inline(always)]
            pub fn swap(&self, value: $float, order: Ordering) -> $float {
                $float::from_bits($swap(&self.0, value.to_bits(), order))
            }

            /// Adds to the value, and returns the old one.
            ///
            /// Outside shared memory, an `f32` addition flushes subnormal operands and results to
            /// zero. That is what the GPU's instruction does, and `cpu` and `sim` do the same. The
            /// other types keep their subnormals.
            #[inline(always)]
            pub fn fetch_add(&self, value: $float, order: Ordering) -> $float {
                ordered(order, || platform::$add(self.0.as_ptr().cast(), value))
            }

            /// Subtracts from the value, and returns the old one.
            #[inline(always)]
            pub fn fetch_sub(&self, value: $float, order: Ordering) -> $float {
                self.fetch_add(-value, order)
            }
        }
    };
}

atomic_float!(AtomicF16, f16, AtomicU16, add_f16, swap_u16);
atomic_float!(AtomicBF16, bf16, AtomicU16, add_bf16, swap_u16);
atomic_float!(AtomicF32, f32, AtomicU32, add_f32, AtomicU32::swap);
atomic_float!(AtomicF64, f64, AtomicU64, add_f64, AtomicU64::swap);

/// A GPU has no atomic maximum of floats, but one of integers does the job without a loop. Read as
/// signed integers, positive floats are in order, and above all negative ones. Read as unsigned
/// integers, negative floats are in reverse order, and above all positive ones.
macro_rules! extremes {
    ($name:ident, $float:ident, $signed:ident) => {
        impl $name {
            /// Keeps the larger of the two values, and returns the old one.
            ///
            /// `0.0` is larger than `-0.0`. A NaN `value` is stored, and no later `fetch_max`
            /// replaces it with a number. A NaN that got there in another way counts as in
            /// `total_cmp`: it is above all numbers, or below them if its sign is negative.
            #[inline(always)]
            pub fn fetch_max(&self, value: $float, order: Ordering) -> $float {
                let bits = if value.is_nan() { Self::HIGHEST_NAN } else { value }.to_bits();
                $float::from_bits(match bits.cast_signed() {
                    positive @ 0.. => self.signed().fetch_max(positive, order).cast_unsigned(),
                    _ => self.0.fetch_min(bits, order),
                })
            }

            /// Keeps the smaller of the two values, and returns the old one.
            ///
            /// `-0.0` is smaller than `0.0`. A NaN `value` is stored, and no later `fetch_min`
            /// replaces it with a number. A NaN that got there in another way counts as in
            /// `total_cmp`: it is above all numbers, or below them if its sign is negative.
            #[inline(always)]
            pub fn fetch_min(&self, value: $float, order: Ordering) -> $float {
                let bits = if value.is_nan() { Self::LOWEST_NAN } else { value }.to_bits();
                $float::from_bits(match bits.cast_signed() {
                    positive @ 0.. => self.signed().fetch_min(positive, order).cast_unsigned(),
                    _ => self.0.fetch_max(bits, order),
                })
            }

            // Devices differ in the sign of the NaN that arithmetic gives, so these replace it.
            const HIGHEST_NAN: $float = $float::from_bits(!0 >> 1);
            const LOWEST_NAN: $float = $float::from_bits(!0);

            #[inline(always)]
            fn signed(&self) -> &$signed {
                // SAFETY: the two atomic types have the same size and alignment, so every access
                // is still atomic and of one size.
                unsafe { $signed::from_ptr(self.0.as_ptr().cast()) }
            }
        }
    };
}

extremes!(AtomicF32, f32, AtomicI32);
extremes!(AtomicF64, f64, AtomicI64);

macro_rules! bitwise {
    ($name:ident, $float:ident: $($method:ident)*) => {
        impl $name {$(
            #[doc = concat!("The integers' `", stringify!($method), "`, on the bits of the two floats.")]
            #[inline(always)]
            pub fn $method(&self, value: $float, order: Ordering) -> $float {
                $float::from_bits(self.0.$method(value.to_bits(), order))
            }
        )*}
    };
}

bitwise!(AtomicF32, f32: fetch_and fetch_or fetch_xor);
bitwise!(AtomicF64, f64: fetch_and fetch_or fetch_xor);
