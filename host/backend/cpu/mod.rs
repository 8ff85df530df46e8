//! The `cpu` device: threaded host code, with the same element operations as the kernels.

mod map;
mod matmul;
mod reduce;

pub use map::map;
pub use matmul::matmul;
pub use reduce::reduce;
