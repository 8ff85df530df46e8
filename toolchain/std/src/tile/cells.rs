//! Tells whether a type can reach a cell other than an atomic. It needs features that only a GPU build has.

use core::cell::UnsafeCell;
use core::sync::atomic::*;

auto trait WithoutCell {}

impl<T: ?Sized> !WithoutCell for UnsafeCell<T> {}
impl<T> WithoutCell for super::pure::OwnCell<T> {}
impl<T: ?Sized> WithoutCell for *const T {}
impl<T: ?Sized> WithoutCell for *mut T {}

macro_rules! atomics {
    ($($ty:ty),*) => {$(impl WithoutCell for $ty {})*};
}

atomics!(AtomicBool, AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize);
atomics!(AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize);

pub trait Checked {
    const HAS_CELL: bool;
}

impl<T> Checked for T {
    default const HAS_CELL: bool = true;
}

impl<T: WithoutCell> Checked for T {
    const HAS_CELL: bool = false;
}
