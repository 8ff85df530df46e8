//! Plans an operation, in the same way for every backend.
//!
//! Everything here is pure: shapes, dtypes and strides go in, and a loop nest or an error comes out.

pub mod chunks;
pub mod dtype;
pub mod matmul;
pub mod nest;
pub mod reduce;
