//! Checks that bytes are a valid value of a kernel's type.
//!
//! Rust compiles a kernel on the assumption that they are. A `match` on an enum has no arm for an
//! unknown tag, and a division by a `NonZeroU32` has no check for zero.

use std::ops::Range;

use ferrokern_abi::{Field, FieldKind, Validity};

use super::Parameter;

/// A part of a value whose bytes are not valid for its type.
pub struct Invalid<'a> {
    /// The path to it from the whole value, such as `.cells[2].mode`.
    path: String,
    field: &'a Field,
    number: String,
}

impl Invalid<'_> {
    /// An error message about it. `value` is the name of the whole value.
    pub fn describe(&self, value: &str) -> String {
        let Self { path, field, number } = self;
        let name = &field.type_name;
        let variants = field.fields.iter().filter_map(|variant| {
            let (FieldKind::Variant(Some(bits)), Some(tag)) = (variant.kind, field.tag()) else {
                return None;
            };
            Some(format!("{} = {}", variant.name, written(tag, bits)))
        });
        let variants = match variants.collect::<Vec<_>>() {
            all if (1..=16).contains(&all.len()) => format!(" ({})", all.join(", ")),
            _ => String::new(),
        };
        format!("`{value}{path}` is {number}, which is not a valid `{name}`{variants}")
    }

    fn inside(mut self, whole: &Field, part: &Field, offset: usize) -> Self {
        self.path.insert_str(
            0,
            &match whole.kind {
                FieldKind::Array => format!("[{}]", offset / part.size),
                _ => format!(".{}", part.name),
            },
        );
        self
    }
}

/// Checks that `bytes` are a valid value of `field`, and makes each `bool` in them 0 or 1. Returns
/// whether that changed anything.
pub fn check<'a>(field: &'a Field, bytes: &mut [u8]) -> Result<bool, Invalid<'a>> {
    let invalid = |number: &Field, bits| Invalid {
        path: String::new(),
        field,
        number: written(number, bits),
    };
    match field.kind {
        _ if field.validity == Validity::AnyBytes => Ok(false),
        FieldKind::Number(_) if field.validity == Validity::Bools => Ok(normalise(bytes)),
        FieldKind::Number(_) | FieldKind::Pointer => match bits(bytes) {
            bits if field.ranges.iter().any(|range| range.contains(&bits)) => Ok(false),
            bits => Err(invalid(field, bits)),
        },
        FieldKind::Enum => {
            let found = field.tag().map(|tag| bits(&bytes[tag.offset..][..tag.size]));
            let with = |tag| field.fields.iter().find(|it| it.kind == FieldKind::Variant(tag));
            match with(found).or_else(|| with(None)) {
                Some(variant) => check_part(field, variant, variant.offset, bytes),
                None => Err(invalid(field.tag().unwrap_or(field), found.unwrap_or(0))),
            }
        }
        FieldKind::Struct | FieldKind::Array | FieldKind::Variant(_) | FieldKind::Bytes => {
            field.parts().try_fold(false, |changed, (offset, part)| {
                Ok(check_part(field, part, offset, bytes)? | changed)
            })
        }
    }
}

fn check_part<'a>(
    whole: &Field,
    part: &'a Field,
    offset: usize,
    bytes: &mut [u8],
) -> Result<bool, Invalid<'a>> {
    check(part, &mut bytes[offset..][..part.size]).map_err(|it| it.inside(whole, part, offset))
}

/// Checks `bytes`, which are the elements of an array of `shape`, as [`check`] does. The error
/// names the element.
pub fn check_all(parameter: &Parameter, shape: &[usize], bytes: &mut [u8]) -> Result<bool, String> {
    let layout = match &parameter.layout {
        _ if parameter.validity() == Validity::AnyBytes => return Ok(false),
        Some(layout) => layout,
        None => return Ok(normalise(bytes)),
    };
    let mut changed = false;
    for (position, element) in bytes.chunks_exact_mut(layout.size).enumerate() {
        changed |= check(layout, element).map_err(|invalid| {
            let mut index = String::new();
            let mut rest = position;
            for len in shape.iter().chain(&parameter.lengths).rev() {
                index.insert_str(0, &format!("[{}]", rest % len));
                rest /= len;
            }
            invalid.describe(&format!("{}{index}", parameter.name))
        })?;
    }
    Ok(changed)
}

/// The size of the parameter's element, and the runs of bytes in it that are `bool`s. The element
/// must hold no enum.
pub fn bools(parameter: &Parameter) -> (usize, Vec<Range<usize>>) {
    fn collect(field: &Field, start: usize, runs: &mut Vec<Range<usize>>) {
        match (field.validity, field.kind, runs.last_mut()) {
            (Validity::AnyBytes, ..) => {}
            (_, FieldKind::Number(_), Some(run)) if run.end == start => run.end += 1,
            (_, FieldKind::Number(_), _) => runs.push(start..start + 1),
            _ => field.parts().for_each(|(offset, part)| collect(part, start + offset, runs)),
        }
    }
    let mut runs = Vec::new();
    match &parameter.layout {
        Some(layout) => collect(layout, 0, &mut runs),
        None => runs.push(0..1),
    }
    (parameter.layout.as_ref().map_or(1, |layout| layout.size), runs)
}

fn normalise(bools: &mut [u8]) -> bool {
    bools
        .iter_mut()
        .fold(false, |changed, byte| changed | (std::mem::replace(byte, (*byte).min(1)) > 1))
}

fn bits(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

/// Formats `bits` as a value of the integer field `number`, which may be signed.
fn written(number: &Field, bits: u128) -> String {
    let unused = 8 * size_of::<u128>().saturating_sub(number.size) as u32;
    match number.type_name.starts_with('i') {
        true => ((bits << unused).cast_signed() >> unused).to_string(),
        false => bits.to_string(),
    }
}
