//! Encodes tensor maps, which describe arrays to Hopper's Tensor Memory Accelerator (TMA).

use ferrokern_abi::MAX_TENSOR_MAP_RANK;
use ferrokern_std::hopper::tma::TensorMap;

use super::{Gpu, check, loader};
use crate::base::{DType, Result};

/// One axis of the array that a tensor map describes.
#[derive(Clone, Copy, Default)]
pub struct TensorAxis {
    pub len: u64,
    /// In bytes. It is ignored for the contiguous axis.
    pub stride: u64,
    /// The length of the box that one TMA copy moves.
    pub box_len: u32,
}

impl Gpu {
    /// Encodes the tensor map of an array. `axes` start with the contiguous one.
    /// `swizzle` is a width in bytes, or zero for none.
    pub fn encode_tensor_map(
        &self,
        address: usize,
        dtype: DType,
        axes: &[TensorAxis],
        swizzle: usize,
    ) -> Result<TensorMap> {
        /// The unsigned integer types, by the logarithm of their size. A copy only moves bits.
        const TYPES: [i32; 4] = [0, 1, 2, 4];
        /// TMA adds in the map's type.
        const FLOAT32: i32 = 7;
        const NO_INTERLEAVE: i32 = 0;
        /// A larger L2 promotion gains nothing, and slows the loads of rows that are not aligned.
        const PROMOTE_128_BYTES: i32 = 2;
        const FILL_WITH_ZEROS: i32 = 0;
        // The driver numbers the widths 32, 64 and 128 from one.
        let swizzle = (swizzle / 16).checked_ilog2().unwrap_or(0) as i32;
        let mut lengths = [0; MAX_TENSOR_MAP_RANK];
        let mut strides = [0; MAX_TENSOR_MAP_RANK];
        let mut box_lengths = [0; MAX_TENSOR_MAP_RANK];
        for (i, axis) in axes.iter().enumerate() {
            (lengths[i], strides[i], box_lengths[i]) = (axis.len, axis.stride, axis.box_len);
        }
        let _context = self.enter()?;
        let mut map = TensorMap::default();
        // SAFETY: the driver reads a number for each axis from each array, but no stride for the
        // first axis, and the loop has indexed them all. `map` is 128 bytes, aligned to 64.
        let status = unsafe {
            loader::cuTensorMapEncodeTiled(
                (&raw mut map).cast(),
                if dtype == DType::F32 { FLOAT32 } else { TYPES[dtype.size().ilog2() as usize] },
                axes.len() as u32,
                address as u64,
                lengths.as_ptr(),
                strides[1..].as_ptr(),
                box_lengths.as_ptr(),
                [1; MAX_TENSOR_MAP_RANK].as_ptr(),
                NO_INTERLEAVE,
                swizzle,
                PROMOTE_128_BYTES,
                FILL_WITH_ZEROS,
            )
        };
        check("encoding a tensor map", status).map(|()| map)
    }
}
