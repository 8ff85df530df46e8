//! Describes arrays to Hopper's copy engine.

use ferrokern_std::hopper::tma::TensorMap;

use super::{Gpu, check, loader};
use crate::base::Result;

/// A stack of matrices. The address and strides must be multiples of 16.
pub struct TensorShape {
    pub address: usize,
    /// 1, 2, 4 or 8 bytes.
    pub element_size: usize,
    /// The contiguous axis first, and the stack's last.
    pub sizes: [u64; 3],
    /// In bytes, for all but the contiguous axis.
    pub strides: [u64; 2],
    /// The columns and rows that one copy moves. A row is at most 128 bytes.
    pub box_sizes: [u32; 2],
}

impl Gpu {
    /// A map whose boxes lie in shared memory with 128-byte swizzle.
    pub fn tensor_map(&self, shape: &TensorShape) -> Result<TensorMap> {
        /// The unsigned integer types, by the logarithm of their size.
        const TYPES: [i32; 4] = [0, 1, 2, 4];
        const NO_INTERLEAVE: i32 = 0;
        const SWIZZLE_128: i32 = 3;
        /// More gains nothing, and slows the loads of rows that are not aligned.
        const PROMOTE_128_BYTES: i32 = 2;
        const FILL_WITH_ZEROS: i32 = 0;
        let _entered = self.enter()?;
        let mut map = TensorMap::default();
        let box_sizes = [shape.box_sizes[0], shape.box_sizes[1], 1];
        // SAFETY: each array has the length that rank 3 asks for, and `map` is 128 aligned bytes.
        let status = unsafe {
            loader::cuTensorMapEncodeTiled(
                (&raw mut map).cast(),
                TYPES[shape.element_size.ilog2() as usize],
                3,
                shape.address as u64,
                shape.sizes.as_ptr(),
                shape.strides.as_ptr(),
                box_sizes.as_ptr(),
                [1; 3].as_ptr(),
                NO_INTERLEAVE,
                SWIZZLE_128,
                PROMOTE_128_BYTES,
                FILL_WITH_ZEROS,
            )
        };
        check("encoding a tensor map", status).map(|()| map)
    }
}
