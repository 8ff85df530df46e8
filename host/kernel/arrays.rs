//! How an array becomes a launch parameter. Its last axes, if any, make up one item.

use std::ops::RangeInclusive;

use ferrokern_abi::OutputAxis;
use smallvec::{SmallVec, smallvec};

use super::{Field, FieldKind, Mode, Parameter};
use crate::base::{DType, Kind};
use crate::runtime::DynArray;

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
    if misfit(parameter, array.dtype()).is_some() {
        return None;
    }
    let is_item = |lengths: &[usize]| match parameter.element.dtype() {
        Some(dtype) => array.dtype() == dtype && lengths.iter().eq(&parameter.lengths),
        None => lengths.iter().product::<usize>() * array.dtype().size() == parameter.size,
    };
    // A last axis of length one belongs to a struct that it could hold: the bytes of one come so.
    let starts_item =
        |axis: &usize| ranks(parameter).contains(axis) && is_item(&array.shape()[*axis..]);
    (0..array.rank()).rfind(starts_item).or_else(|| Some(array.rank()).filter(starts_item))
}

/// Why the parameter's struct cannot be given as a row of numbers of `dtype`, if it cannot. Those
/// must be its bytes, or its fields in the order of their declaration. A complex number counts as its two parts.
pub fn misfit(parameter: &Parameter, dtype: DType) -> Option<String> {
    let layout = parameter.layout.as_ref().filter(|_| dtype != DType::U8)?;
    misfit_in(layout, dtype).map(|(path, why)| format!("`{}{path}` {why}", layout.type_name))
}

/// The path of the first field that is not made of `dtype`, and what is wrong with it.
fn misfit_in(field: &Field, dtype: DType) -> Option<(String, String)> {
    let is_integer_of =
        |size| matches!(dtype.kind(), Kind::Signed | Kind::Unsigned) && dtype.size() == size;
    let fits = match field.kind {
        FieldKind::Number(element) => element.dtype() == Some(dtype.real()),
        FieldKind::Pointer => is_integer_of(field.size),
        // The tag's value is checked, so its sign does not matter.
        FieldKind::Enum => field.tag().is_none_or(|tag| is_integer_of(tag.size)),
        _ => true,
    };
    if !fits {
        let ty = field.tag().map_or(format!("is `{}`", field.type_name), |tag| {
            format!("is an enum whose tag is `{}`", tag.type_name)
        });
        return Some((String::new(), ty));
    }
    let is_misplaced = |part: &Field| match &*part.name {
        "re" => !part.offset.is_multiple_of(dtype.size()),
        "im" => part.offset.is_multiple_of(dtype.size()),
        _ => false,
    };
    if dtype.is_complex() && field.fields.iter().any(is_misplaced) {
        return Some((String::new(), "has its imaginary part before its real part".into()));
    }
    // Rust promises no tag for an `Option`, so a number that would be read as one is a mistake.
    let some = field.fields.iter().find(|it| field.kind == FieldKind::Enum && it.name == "Some");
    if some.and_then(|it| it.fields.first()).is_some_and(|payload| payload.size < field.size) {
        return Some((String::new(), "is an `Option`, whose tag is not a field".into()));
    }
    let parts = &field.fields[usize::from(field.tag().is_some())..];
    if !parts.is_sorted_by_key(|part| part.offset) {
        return Some((String::new(), "is not `repr(C)`, and Rust has reordered its fields".into()));
    }
    parts.iter().find_map(|part| {
        let (path, why) = misfit_in(part, dtype)?;
        let step =
            if field.kind == FieldKind::Array { "[0]".into() } else { format!(".{}", part.name) };
        Some((step + &path, why))
    })
}

/// Whether a kernel can use the array's memory as it is laid out.
pub fn is_usable(parameter: &Parameter, array: &DynArray) -> bool {
    match parameter.mode {
        Mode::View => has_whole_items(parameter, array),
        _ if array.layout().is_contiguous() => array.address().is_multiple_of(parameter.align),
        _ => {
            parameter.is_strided
                && has_whole_items(parameter, array)
                && output_axes(parameter, array).is_some()
        }
    }
}

/// Whether a copy of the array for a launch keeps its strides. Otherwise the copy is row-major.
pub fn keeps_strides(parameter: &Parameter, array: &DynArray) -> bool {
    parameter.mode == Mode::View && has_whole_items(parameter, array)
}

/// Whether each item is contiguous and aligned, wherever the items lie.
fn has_whole_items(parameter: &Parameter, array: &DynArray) -> bool {
    item_address_bits(parameter, array).is_some_and(|bits| bits.is_multiple_of(parameter.align))
}

/// Whether each item is contiguous, wherever the items lie.
pub fn has_contiguous_items(parameter: &Parameter, array: &DynArray) -> bool {
    item_address_bits(parameter, array).is_some()
}

/// The bitwise OR of the address and of the strides between items, if each item is contiguous.
fn item_address_bits(parameter: &Parameter, array: &DynArray) -> Option<usize> {
    let (mut all_bits, mut item_stride, mut is_whole) =
        (array.address(), array.dtype().size(), true);
    let (shape, strides) = (array.shape(), array.layout().strides());
    for axis in (0..array.rank()).rev().filter(|&axis| shape[axis] > 1) {
        if item_stride < parameter.size {
            is_whole &= strides[axis] as usize == item_stride;
            item_stride *= shape[axis];
        } else {
            all_bits |= strides[axis] as usize;
        }
    }
    is_whole.then_some(all_bits)
}

/// The stride in bytes of each axis before those of an item. That of an axis of length one is
/// arbitrary, so it is replaced by one that hides no alignment, and suits a kernel's fast version.
fn strides(parameter: &Parameter, array: &DynArray) -> impl Iterator<Item = isize> {
    let axes = array.layout().axes().take(parameter.rank).enumerate();
    axes.map(|(axis, (len, stride))| match len {
        2.. => stride,
        _ => (parameter.size * usize::from(axis == parameter.rank - 1)) as isize,
    })
}

/// The words that follow the address of a strided `Output`, unless a stride is too large for its
/// word. The array must have whole items, and must not overlap itself.
pub fn output_axes(parameter: &Parameter, array: &DynArray) -> Option<Words> {
    let word = |(bytes, &len): (isize, &usize)| {
        let stride = (bytes / parameter.align as isize).try_into().ok()?;
        Some(OutputAxis { len: len as u32, stride }.to_word())
    };
    strides(parameter, array).zip(array.shape()).map(word).collect()
}

/// The number of tiles in an array whose [`words`] these are.
pub fn tile_count(parameter: &Parameter, words: &[usize]) -> usize {
    let tile = parameter.tile.iter().rev().chain(std::iter::repeat(&1));
    words[1..].iter().rev().zip(tile).map(|(len, tile)| len.div_ceil(*tile)).product()
}

/// Where the mode has no lengths, the number of items follows the address all the same.
pub fn words(parameter: &Parameter, array: &DynArray) -> Option<Words> {
    let shape = &array.shape()[..item_axis(parameter, array)?];
    // Even an empty slice must have an aligned address that is not null.
    let mut words =
        smallvec![if array.layout().is_empty() { parameter.align } else { array.address() }];
    match (parameter.mode, shape) {
        (Mode::View, _) => {
            let strides = strides(parameter, array).map(isize::cast_unsigned);
            Words::extend(&mut words, shape.iter().copied().chain(strides));
        }
        (Mode::Rows, [rows @ .., len]) => words.extend([rows.iter().product(), *len]),
        _ if parameter.rank > 1 => words.extend_from_slice(shape),
        _ => words.push(shape.iter().product()),
    }
    Some(words)
}
