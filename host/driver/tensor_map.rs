//! Encodes tensor maps, which describe arrays to Hopper's Tensor Memory Accelerator (TMA).

use ferrokern_std::hopper::tma::TensorMap;

use super::{Gpu, check, loader};
use crate::base::Result;

/// A batch of matrices, as a tensor of rank 3. The address and the strides must be multiples of 16.
pub struct TensorShape {
    pub address: usize,
    /// The size of an element: 1, 2, 4 or 8 bytes.
    pub element_size: usize,
    /// The lengths, with the contiguous axis first and the batch axis last.
    pub sizes: [u64; 3],
    /// The strides in bytes of the two axes that are not contiguous.
    pub strides: [u64; 2],
    /// The columns and rows of the box that one TMA copy moves. A row is at most 128 bytes.
    pub box_sizes: [u32; 2],
}

impl Gpu {
    /// Encodes a tensor map whose boxes use the 128-byte swizzle in shared memory.
    pub fn tensor_map(&self, shape: &TensorShape) -> Result<TensorMap> {
        /// The unsigned integer types, by the logarithm of their size.
        const TYPES: [i32; 4] = [0, 1, 2, 4];
        const NO_INTERLEAVE: i32 = 0;
        const SWIZZLE_128: i32 = 3;
        /// A larger L2 promotion gains nothing, and slows the loads of rows that are not aligned.
        const PROMOTE_128_BYTES: i32 = 2;
        const FILL_WITH_ZEROS: i32 = 0;
        let _context = self.enter()?;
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
