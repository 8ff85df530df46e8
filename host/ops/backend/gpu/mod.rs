//! The `cuda` and `sim` devices: chooses kernels from gpu/, and fills in their jobs.

mod map;
mod matmul;
mod reduce;

pub use map::map;
pub use matmul::matmul;
pub use reduce::{Partials, reduce};

use crate::runtime::DynArray;

/// The address `offset` bytes from an array's first element.
fn address(array: &DynArray, offset: i64) -> *mut u8 {
    array.address().wrapping_add_signed(offset as isize) as *mut u8
}
