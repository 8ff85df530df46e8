//! The elementwise engine: one output element from the `N` input elements at the same place.
//!
//! [`flat`] serves arrays that are contiguous and of one type, and [`strided`] all others. Both
//! take the operation as a closure. [`ops`] makes kernels of them.

pub mod flat;
#[cfg(feature = "builtins")]
pub mod ops;
pub mod strided;
