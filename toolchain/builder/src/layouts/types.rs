//! Turns the types in rustc's debug information into [`Field`]s.

use std::ops::RangeInclusive;

use ferrokern_abi::{DType, Element, Field, FieldKind, Mode, Parameter};

use super::metadata::{Metadata, Node};

/// The type of the element of the parameter at `position` of the kernel `symbol`.
pub fn element<'a>(
    metadata: &'a Metadata,
    symbol: &str,
    position: usize,
    parameter: &Parameter,
) -> Option<Node<'a>> {
    let argument = |ty: Node<'a>| ty.list("templateParams").next()?.get("type");
    // An entry point has two parameters for each of the kernel's. The first has the type.
    let passed = metadata.function(symbol)?.get("type")?.list("types").nth(2 * position)?;
    let mut ty = match parameter.mode {
        Mode::Value if passed.path().starts_with("ferrokern_std::entry::") => argument(passed)?,
        Mode::Value => passed,
        Mode::Slice | Mode::Reference | Mode::Pointer | Mode::PointerMut => {
            passed.get("baseType")?
        }
        _ => argument(passed)?,
    };
    loop {
        ty = match ty.word("tag") {
            Some("DW_TAG_array_type") => ty.get("baseType")?,
            _ if ty.path().starts_with("ferrokern_std::vector::Aligned<") => argument(ty)?,
            _ => return Some(ty),
        };
    }
}

/// The layout of `ty`, or `None` if it has no values, like an enum without variants.
pub fn describe(ty: Node<'_>) -> Option<Field> {
    let (size, name) = (ty.bytes("size"), without_modules(&ty.name()));
    let whole = |kind| Field::new(kind, size, name.clone(), Vec::new());
    let Some(tag) = ty.word("tag") else { return primitive(name, size) };
    match tag {
        "DW_TAG_pointer_type" => {
            let ranges = if name.starts_with('*') { vec![] } else { vec![1..=all_ones(size)] };
            let name = if name.is_empty() { "pointer".into() } else { name };
            Some(Field::new(FieldKind::Pointer, size, name, ranges))
        }
        "DW_TAG_array_type" => {
            if ty.list("elements").next()?.word("count") == Some("0") {
                return Some(whole(FieldKind::Bytes));
            }
            let element = describe(ty.get("baseType")?)?;
            let name = format!("[{}; {}]", element.type_name, size / element.size.max(1));
            let mut array = Field::new(FieldKind::Array, size, name, Vec::new());
            array.push(placed(element, "0", 0));
            Some(array)
        }
        "DW_TAG_enumeration_type" => {
            let mut all = whole(FieldKind::Enum);
            all.push(placed(describe(ty.get("baseType")?)?, "tag", 0));
            for variant in ty.list("elements") {
                let kind = FieldKind::Variant(Some(bits(variant.word("value")?, size)?));
                all.push(placed(whole(kind), &variant.name(), 0));
            }
            Some(all)
        }
        "DW_TAG_structure_type" => match ty.list("elements").next() {
            Some(first) if first.word("tag") == Some("DW_TAG_variant_part") => {
                with_variants(whole(FieldKind::Enum), first)
            }
            _ => with_members(whole(FieldKind::Struct), ty).map(|it| unwrapped(it, &ty.path())),
        },
        _ => Some(whole(FieldKind::Bytes)),
    }
}

fn primitive(name: String, size: usize) -> Option<Field> {
    let (element, ranges) = match &*name {
        "!" => return None,
        "char" => (Some(Element::Number(DType::U32)), vec![0..=0xd7ff, 0xe000..=0x10_ffff]),
        name => (Element::parse(name), Vec::new()),
    };
    Some(Field::new(element.map_or(FieldKind::Bytes, FieldKind::Number), size, name, ranges))
}

fn with_members(mut whole: Field, ty: Node<'_>) -> Option<Field> {
    for member in ty.list("elements") {
        let (part, name) = (describe(member.get("baseType")?)?, member.name());
        // A tuple's fields are called `__0`, `__1` and so on.
        let position = name.strip_prefix("__").filter(|rest| rest.parse::<usize>().is_ok());
        if part.size > 0 {
            whole.push(placed(part, position.unwrap_or(&name), member.bytes("offset")));
        }
    }
    Some(whole)
}

fn with_variants(mut whole: Field, variants: Node<'_>) -> Option<Field> {
    if let Some(tag) = variants.get("discriminator") {
        whole.push(placed(describe(tag.get("baseType")?)?, "tag", tag.bytes("offset")));
    }
    let (tag_size, before) = (whole.tag().map_or(0, |tag| tag.size), whole.fields.len());
    for variant in variants.list("elements") {
        // The tag is written with its type, as in `i8 -3`.
        let tag = variant.word("extraData").and_then(|it| bits(it.split_once(' ')?.1, tag_size));
        let empty =
            Field::new(FieldKind::Variant(tag), whole.size, whole.type_name.clone(), vec![]);
        if let Some(filled) = with_members(empty, variant.get("baseType")?) {
            whole.push(placed(filled, &variant.name(), 0));
        }
    }
    (whole.fields.len() > before).then_some(whole)
}

/// Some structs are really numbers. Debug information does not say which values of the number are
/// valid, but only `core` can limit them, and these are all of its types that do.
fn unwrapped(wrapper: Field, path: &str) -> Field {
    let [inner] = &wrapper.fields[..] else { return wrapper };
    let (most, float) = (all_ones(inner.size), |dtype| FieldKind::Number(Element::Number(dtype)));
    let (module, name) = path.split('<').next().and_then(|it| it.rsplit_once("::")).unzip();
    let only = |range: RangeInclusive<u128>| (inner.kind, vec![range]);
    let (kind, ranges) = match (module.unwrap_or_default(), name.unwrap_or_default()) {
        ("ferrokern_std::float::eight", "f8e4m3") => (float(DType::F8E4M3), vec![]),
        ("ferrokern_std::float::eight", "f8e5m2") => (float(DType::F8E5M2), vec![]),
        ("half::binary16", "f16") => (float(DType::F16), vec![]),
        ("half::bfloat", "bf16") => (float(DType::BF16), vec![]),
        ("ferrokern_std::atomic", "AtomicF16") => (float(DType::F16), vec![]),
        ("ferrokern_std::atomic", "AtomicBF16") => (float(DType::BF16), vec![]),
        ("ferrokern_std::atomic", "AtomicF32") => (float(DType::F32), vec![]),
        ("ferrokern_std::atomic", "AtomicF64") => (float(DType::F64), vec![]),
        ("core::num::nonzero", "NonZero") => (inner.kind, inner.ranges.clone()),
        ("core::ptr::non_null", "NonNull") if inner.kind == FieldKind::Pointer => only(1..=most),
        ("core::num::niche_types", name) => match name {
            "NonZeroCharInner" => (inner.kind, vec![1..=0xd7ff, 0xe000..=0x10_ffff]),
            "Nanoseconds" => only(0..=999_999_999),
            "CodePointInner" => only(0..=0x10_ffff),
            "UsizeNoHighBit" => only(0..=most / 2),
            _ if name.ends_with("NotAllOnes") => only(0..=most - 1),
            _ => only(1..=most),
        },
        _ => return wrapper,
    };
    Field::new(kind, wrapper.size, wrapper.type_name, ranges)
}

fn placed(mut field: Field, name: &str, offset: usize) -> Field {
    (field.name, field.offset) = (name.into(), offset);
    field
}

/// The largest unsigned integer of `size` bytes.
fn all_ones(size: usize) -> u128 {
    u128::MAX.unbounded_shr(8 * size_of::<u128>().saturating_sub(size) as u32)
}

/// The `size` bytes of a number that may be negative, as an unsigned one.
fn bits(number: &str, size: usize) -> Option<u128> {
    let number = number.parse().ok().or(number.parse().ok().map(i128::cast_unsigned))?;
    Some(number & all_ones(size))
}

/// `Option<NonZero<u32>>` for `Option<core::num::nonzero::NonZero<u32>>`.
fn without_modules(name: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let pieces = name.split_inclusive("::");
    pieces
        .map(|it| it.strip_suffix("::").map_or(it, |it| it.trim_end_matches(is_in_name)))
        .collect()
}
