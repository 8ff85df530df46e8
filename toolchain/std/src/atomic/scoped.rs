//! rust-cuda's atomic floats for one block, and for the whole system.

use super::{AtomicF32, AtomicF64, Ordering, ordered};

macro_rules! block_scope {
    ($($name:ident($device:ident): $float:ident;)*) => {$(
        #[doc = concat!("An `", stringify!($float), "` that the threads of one block may update at once.")]
        ///
        /// The methods have the scope of the whole GPU, which includes the block's.
        #[repr(transparent)]
        #[derive(Default)]
        pub struct $name($device);

        impl $name {
            /// An atomic that holds `value`.
            pub const fn new(value: $float) -> Self {
                Self($device::new(value))
            }

            /// The value, once no other thread can reach it.
            pub fn into_inner(self) -> $float {
                self.0.into_inner()
            }

            block_scope!(@methods $device:
                load() -> $float,
                store(value: $float) -> (),
                fetch_add(value: $float) -> $float,
                fetch_sub(value: $float) -> $float,
                fetch_and(value: $float) -> $float,
                fetch_or(value: $float) -> $float,
                fetch_xor(value: $float) -> $float
            );
        }
    )*};
    (@methods $device:ident: $($method:ident($($value:ident: $ty:ty)?) -> $result:ty),*) => {$(
        #[doc = concat!("As [`", stringify!($device), "::", stringify!($method), "`].")]
        ///
        /// # Safety
        /// No thread of another block may use the value at the same time.
        #[inline(always)]
        pub unsafe fn $method(&self, $($value: $ty,)? order: Ordering) -> $result {
            self.0.$method($($value,)? order)
        }
    )*};
}

block_scope! {
    BlockAtomicF32(AtomicF32): f32;
    BlockAtomicF64(AtomicF64): f64;
}

macro_rules! system_scope {
    ($($name:ident($device:ident): $float:ident;)*) => {$(
        #[doc = concat!("An `", stringify!($float), "` that the host and other GPUs may update too.")]
        ///
        /// Each update is a loop of compare-and-swap, which is slow if many threads meet at one value.
        #[repr(transparent)]
        #[derive(Default)]
        pub struct $name($device);

        impl $name {
            /// An atomic that holds `value`.
            pub const fn new(value: $float) -> Self {
                Self($device::new(value))
            }

            /// The value, once no other thread can reach it.
            pub fn into_inner(self) -> $float {
                self.0.into_inner()
            }

            /// Reads the value.
            #[inline(always)]
            pub fn load(&self, order: Ordering) -> $float {
                self.0.load(order)
            }

            /// Replaces the value.
            #[inline(always)]
            pub fn store(&self, value: $float, order: Ordering) {
                self.0.store(value, order);
            }

            /// Adds to the value, and returns the old one.
            #[inline(always)]
            pub fn fetch_add(&self, value: $float, order: Ordering) -> $float {
                self.update(order, |old| old + value)
            }

            /// Subtracts from the value, and returns the old one.
            #[inline(always)]
            pub fn fetch_sub(&self, value: $float, order: Ordering) -> $float {
                self.fetch_add(-value, order)
            }

            system_scope!(@bitwise $float: fetch_and &, fetch_or |, fetch_xor ^);

            /// `core`'s loads, stores and compare-and-swap have the system's scope, but its other
            /// operations have only the GPU's.
            #[inline(always)]
            fn update(&self, order: Ordering, change: impl Fn($float) -> $float) -> $float {
                let (bits, relaxed) = (&self.0.0, Ordering::Relaxed);
                let change = |old| change($float::from_bits(old)).to_bits();
                $float::from_bits(ordered(order, || bits.update(relaxed, relaxed, change)))
            }
        }
    )*};
    (@bitwise $float:ident: $($method:ident $operator:tt),*) => {$(
        #[doc = concat!("The integers' `", stringify!($method), "`, on the bits of the two floats.")]
        #[inline(always)]
        pub fn $method(&self, value: $float, order: Ordering) -> $float {
            self.update(order, |old| $float::from_bits(old.to_bits() $operator value.to_bits()))
        }
    )*};
}

system_scope! {
    SystemAtomicF32(AtomicF32): f32;
    SystemAtomicF64(AtomicF64): f64;
}
