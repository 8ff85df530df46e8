//! The elementwise engine: one output element from the `N` input elements at the same place.
//!
//! [`flat`] serves arrays that are contiguous and of one type, [`transposed`] those that disagree on
//! their fastest axis, and [`strided`] all others. Each takes the operation as a closure.
//! [`ops`] makes kernels of them.

pub mod flat;
#[cfg(feature = "builtins")]
pub mod ops;
pub mod strided;
pub mod transposed;
