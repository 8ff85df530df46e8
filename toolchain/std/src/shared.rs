//! Memory that the threads of one block share.
//!
//! Shared memory of a fixed size is a static:
//!
//! ```
//! # use core::mem::MaybeUninit;
//! # use ferrokern_std::address_space;
//! #[address_space(shared)]
//! static mut TILE: [MaybeUninit<f32>; 256] = [MaybeUninit::uninit(); 256];
//! ```
//!
//! A static cannot name a generic parameter, and all instances of a generic function would share
//! it, so generic kernels use [`dynamic_shared_mem`].

use crate::platform;

/// The start of the block's dynamic shared memory. It is aligned to 1024 bytes, and its contents
/// are undefined until written.
#[inline(always)]
pub fn dynamic_shared_mem<T>() -> *mut T {
    platform::dynamic_shared().cast()
}

/// How many bytes [`dynamic_shared_mem`] points at.
#[inline(always)]
pub fn dynamic_shared_bytes() -> u32 {
    platform::dynamic_shared_bytes()
}

/// `shared_array![T; LEN]` is a `*mut T` to `LEN` values in shared memory. Each use of the macro
/// has its own array, whose contents are undefined until written.
#[macro_export]
macro_rules! shared_array {
    ($ty:ty; $len:expr) => {{
        #[$crate::address_space(shared)]
        static mut ARRAY: ::core::mem::MaybeUninit<[$ty; $len]> =
            ::core::mem::MaybeUninit::uninit();
        (&raw mut ARRAY).cast::<$ty>()
    }};
}
