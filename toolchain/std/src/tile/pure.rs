//! What a closure that runs for each item may capture.

/// Holds for a closure that captures no `Cell` or `RefCell`. Atomics are allowed.
///
/// A tile's closure runs for each item, on whichever thread holds that. Through a cell it could tell which
/// items share a thread, and its results would then differ between devices.
pub trait Pure: core::panic::RefUnwindSafe {}

impl<F: core::panic::RefUnwindSafe> Pure for F {}

/// A cell of the library's own, which only the operations outside closures change.
pub(super) struct OwnCell<T>(pub core::cell::UnsafeCell<T>);

impl<T> core::panic::RefUnwindSafe for OwnCell<T> {}

/// Stops a build for the GPU if an `F` can reach a cell, which `AssertUnwindSafe` would hide from [`Pure`].
#[inline(always)]
pub(super) const fn refuse_cells<F>() {
    #[cfg(target_os = "cuda")]
    const {
        assert!(
            !<F as super::cells::Checked>::HAS_CELL,
            "a closure that runs for each item cannot capture a cell"
        );
    }
}
