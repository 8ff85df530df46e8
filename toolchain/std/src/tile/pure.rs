//! What a closure that runs for each item may capture.

/// Holds for a closure that captures no `Cell` or `RefCell`. Atomics are allowed.
///
/// A tile's closure runs for each item, on whichever thread holds that. Through a cell it could tell which
/// items share a thread, and its results would then differ between devices.
pub trait Pure: core::panic::RefUnwindSafe {}

impl<F: core::panic::RefUnwindSafe> Pure for F {}

/// Stops a build for the GPU if an `F` can reach a cell, which `AssertUnwindSafe` would hide from [`Pure`].
#[inline(always)]
pub(super) const fn refuse_cells<F>() {
    #[cfg(target_os = "cuda")]
    const {
        assert!(
            !<F as on_gpu::Checked>::HAS_CELL,
            "a closure that runs for each item cannot capture a cell"
        );
    }
}

#[cfg(target_os = "cuda")]
mod on_gpu {
    use core::cell::UnsafeCell;
    use core::sync::atomic::*;

    auto trait WithoutCell {}

    impl<T: ?Sized> !WithoutCell for UnsafeCell<T> {}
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
}
