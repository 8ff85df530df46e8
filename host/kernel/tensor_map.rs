//! How an array becomes a tensor map, by which Hopper's Tensor Memory Accelerator (TMA) finds it.

use ferrokern_abi::hopper::SimulatedMap;
use ferrokern_abi::{Arch, MAX_TENSOR_MAP_RANK, TensorBox};
use ferrokern_std::hopper::tma::TensorMap;

use super::Copier;
use crate::base::{DType, Device, Layout, PerAxis, Result};
use crate::driver::TensorAxis;
use crate::runtime::{DynArray, ForeignMemory, Stream};

/// TMA needs an address and strides that are multiples of this many bytes.
pub const ALIGNMENT: usize = 16;
/// TMA is fastest on rows that start at a multiple of this many bytes.
pub const CACHE_LINE: usize = 128;

/// The two launch parameters of a tensor map, one after the other.
#[repr(C)]
pub struct Encoded {
    map: TensorMap,
    /// This and as many lengths as the map has axes are the device library's `MapShape`.
    is_given: u32,
    shape: [u32; MAX_TENSOR_MAP_RANK],
}

/// The driver's documentation does not promise that a stride of zero works, so it counts as unfit.
fn is_valid_stride(stride: isize) -> bool {
    (1..1 << 40).contains(&stride) && stride.cast_unsigned().is_multiple_of(ALIGNMENT)
}

/// Whether TMA can use the array's memory as it is laid out.
pub fn is_addressable(array: &DynArray, is_written: bool) -> bool {
    let mut axes = array.layout().axes().rev();
    let (columns, column_stride) = axes.next().expect("a tensor map has at least two axes");
    let element_size = array.dtype().size();
    !array.layout().is_empty()
        && array.address().is_multiple_of(ALIGNMENT)
        && (columns == 1 || column_stride == element_size as isize)
        && axes.all(|(len, stride)| len == 1 || is_valid_stride(stride))
        // A store is clipped only to whole 16 bytes, so it would overwrite what follows a row.
        && (!is_written || (columns * element_size).is_multiple_of(ALIGNMENT))
}

/// A copy of `array` that TMA can both load and store, on the stream's device.
///
/// A tensor map cannot have an axis of length zero, so an empty array becomes a single zero. Every
/// load from that gives zeros, as it should, and stores to it are never copied back.
pub fn padded_copy(stream: &Stream, array: &DynArray, copier: &dyn Copier) -> Result<DynArray> {
    let dtype = array.dtype();
    if !array.layout().is_empty() {
        let copy = with_padded_rows(stream, array.shape(), dtype)?;
        return copier.assign(stream, &copy, array).map(|()| copy);
    }
    static ZERO: u64 = 0;
    let address = (&raw const ZERO).expose_provenance();
    let layout = Layout::contiguous(&[], dtype.size())?;
    // SAFETY: the static is as large and as aligned as any number, and the view is read-only.
    let zero = unsafe {
        DynArray::borrowed(address, dtype, layout, false, ForeignMemory::Host, Box::new(()))
    }?;
    let copy = with_padded_rows(stream, &[1; MAX_TENSOR_MAP_RANK][..array.rank()], dtype)?;
    copier.assign(stream, &copy, &zero).map(|()| copy)
}

/// The length to which a row is padded so that the next is aligned. A long row is padded to whole
/// cache lines, which costs it at most a quarter more memory.
pub fn padded_len(len: usize, dtype: DType) -> usize {
    let unit = if len * dtype.size() < 4 * CACHE_LINE { ALIGNMENT } else { CACHE_LINE };
    len.next_multiple_of(unit / dtype.size())
}

/// A temporary array whose rows are aligned.
pub fn with_padded_rows(stream: &Stream, shape: &[usize], dtype: DType) -> Result<DynArray> {
    let last = shape.len() - 1;
    let mut padded = PerAxis::from_slice(shape);
    padded[last] = padded_len(shape[last], dtype);
    DynArray::temporary(stream, &padded, dtype)?.slice(last, 0, 1, shape[last])
}

/// Encodes the map of `array`, which is addressable or a [`padded_copy`]. The kernel is told
/// `shape`, which is that of the caller's array.
pub fn encode(
    device: Device,
    tensor_box: &TensorBox,
    shape: &[usize],
    array: &DynArray,
) -> Result<Encoded> {
    let mut encoded = Encoded { map: TensorMap::default(), is_given: 1, shape: [0; _] };
    for (passed, &len) in encoded.shape.iter_mut().zip(shape) {
        *passed = len as u32;
    }
    let (rank, element_size) = (array.rank(), array.dtype().size());
    let mut axes = [TensorAxis::default(); MAX_TENSOR_MAP_RANK];
    // The driver also checks the stride of an axis of length one, which can be anything in an
    // array. Where it is not valid, the last valid stride takes its place.
    let mut valid_stride = (array.shape()[rank - 1] * element_size).next_multiple_of(ALIGNMENT);
    for (axis, (len, stride)) in array.layout().axes().rev().enumerate() {
        if axis > 0 && is_valid_stride(stride) {
            valid_stride = stride.cast_unsigned();
        }
        let own_axis = rank - 1 - axis;
        let box_len = tensor_box.len_along(own_axis, encoded.shape[own_axis]);
        axes[axis] = TensorAxis { len: len as u64, stride: valid_stride as u64, box_len };
    }
    let (address, axes, swizzle) = (array.address(), &axes[..rank], tensor_box.swizzle());
    match device.gpu() {
        // It has no TMA, so nothing reads the map.
        Some(gpu) if gpu.arch < Arch::SM_90 => {}
        Some(gpu) => encoded.map = gpu.encode_tensor_map(address, array.dtype(), axes, swizzle)?,
        None => encoded.map = simulated(address, element_size, axes, swizzle),
    }
    Ok(encoded)
}

/// The tensor map by which the simulator finds an array.
fn simulated(
    address: usize,
    element_size: usize,
    axes: &[TensorAxis],
    swizzle: usize,
) -> TensorMap {
    let mut map = SimulatedMap {
        magic: SimulatedMap::MAGIC,
        address,
        rank: axes.len() as u32,
        element_size: element_size as u32,
        swizzle: swizzle as u32,
        ..SimulatedMap::default()
    };
    for (i, axis) in axes.iter().enumerate() {
        (map.lengths[i], map.strides[i], map.box_lengths[i]) =
            (axis.len as u32, axis.stride, axis.box_len);
    }
    // SAFETY: both are 128 bytes of integers, without padding.
    unsafe { std::mem::transmute::<SimulatedMap, TensorMap>(map) }
}
