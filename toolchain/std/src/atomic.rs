//! Values that many threads update at once, in global or shared memory.
//!
//! The integer types are those of `core`.

pub use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64, Ordering};

use core::sync::atomic::fence;

use crate::platform;

macro_rules! atomic_float {
    ($name:ident, $float:ident, $bits:ident, $add:ident) => {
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
                $float::from_bits(self.0.swap(value.to_bits(), order))
            }

            /// Adds to the value, and returns the old one.
            ///
            /// Outside shared memory, an `f32` addition flushes subnormal operands and results to
            /// zero. That is what the GPU's instruction does, and `cpu` and `sim` do the same.
            #[inline(always)]
            pub fn fetch_add(&self, value: $float, order: Ordering) -> $float {
                if !matches!(order, Ordering::Relaxed | Ordering::Acquire) {
                    fence(order);
                }
                let old = platform::$add(self.0.as_ptr().cast(), value);
                if !matches!(order, Ordering::Relaxed | Ordering::Release) {
                    fence(Ordering::Acquire);
                }
                old
            }

            /// Subtracts from the value, and returns the old one.
            #[inline(always)]
            pub fn fetch_sub(&self, value: $float, order: Ordering) -> $float {
                self.fetch_add(-value, order)
            }
        }
    };
}

atomic_float!(AtomicF32, f32, AtomicU32, add_f32);
atomic_float!(AtomicF64, f64, AtomicU64, add_f64);
