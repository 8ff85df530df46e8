//! How an array becomes a launch parameter. Its last axes, if any, make up one item.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use super::{Mode, Parameter};
use crate::DynArray;

/// An address, and the lengths and strides that go with it.
pub type Words = SmallVec<[usize; 5]>;

/// How many axes an array may have before those of an item.
pub fn ranks(parameter: &Parameter) -> RangeInclusive<usize> {
    match (parameter.mode, parameter.rank) {
        (Mode::View, rank) | (_, rank @ 2..) => rank..=rank,
        (Mode::Rows, _) => 1..=usize::MAX,
        _ => 0..=usize::MAX,
    }
}

/// The first axis of an item, if the array consists of the parameter's items and has its rank.
pub fn item_axis(parameter: &Parameter, array: &DynArray) -> Option<usize> {
    let is_item = |lengths: &[usize]| match parameter.element.dtype() {
        Some(dtype) => array.dtype() == dtype && lengths == parameter.lengths,
        None => lengths.iter().product::<usize>() * array.dtype().size() == parameter.size,
    };
    // A last axis of length one belongs to a struct that it could hold: the bytes of one come so.
    let mut axes = (0..array.rank()).rev().chain([array.rank()]);
    axes.find(|axis| ranks(parameter).contains(axis) && is_item(&array.shape()[*axis..]))
}

/// Whether a kernel can use the array's memory as it is laid out.
pub fn is_usable(parameter: &Parameter, array: &DynArray) -> bool {
    if parameter.mode != Mode::View {
        return array.layout().is_contiguous() && array.address().is_multiple_of(parameter.align);
    }
    let (mut all_bits, mut item_stride, mut is_whole) =
        (array.address(), array.dtype().size(), true);
    let (shape, strides) = (array.shape(), array.layout().strides());
    for axis in (0..array.rank()).rev().filter(|&axis| shape[axis] > 1) {
        if axis < parameter.rank {
            all_bits |= strides[axis] as usize;
        } else {
            is_whole &= strides[axis] as usize == item_stride;
            item_stride *= shape[axis];
        }
    }
    is_whole && all_bits.is_multiple_of(parameter.align)
}

/// Where the mode has no lengths, the number of items follows the address all the same.
pub fn words(parameter: &Parameter, array: &DynArray) -> Option<Words> {
    let shape = &array.shape()[..item_axis(parameter, array)?];
    // Even an empty slice must have an aligned address that is not null.
    let mut words =
        smallvec![if array.layout().is_empty() { parameter.align } else { array.address() }];
    match (parameter.mode, shape) {
        (Mode::View, _) => {
            // The stride of an axis of length one is arbitrary, and must not hide an alignment.
            let last = shape.len() - 1;
            let strides = array.layout().strides().iter().zip(shape).enumerate();
            let strides = strides.map(|(axis, (&stride, &len))| match len {
                2.. => stride as usize,
                _ => parameter.size * usize::from(axis == last),
            });
            Words::extend(&mut words, shape.iter().copied().chain(strides));
        }
        (Mode::Rows, [rows @ .., len]) => words.extend([rows.iter().product(), *len]),
        _ if parameter.rank > 1 => words.extend_from_slice(shape),
        _ => words.push(shape.iter().product()),
    }
    Some(words)
}
