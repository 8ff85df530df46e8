//! The layout of a struct or an enum that a kernel takes.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;
use core::ops::RangeInclusive;

use crate::{DType, Element};

/// Fields are visited recursively, so a header must not nest them without limit.
const MAX_DEPTH: usize = 256;

/// What a [`Field`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    /// A `bool`, an integer, a float or a `char`.
    Number(Element),
    /// A pointer or a reference.
    Pointer,
    /// A struct or a tuple. Its fields are in the order of their declaration.
    Struct,
    /// An array. Its one field describes the first element, and the other elements follow it.
    Array,
    /// Its fields are the tag, if it has one, and then the variants.
    Enum,
    /// One variant of an enum, with its tag value. A variant without a tag value is the one that
    /// all other values select, like `Some` in `Option<NonZeroU32>`.
    Variant(Option<u128>),
    /// A union, for which any bytes are valid.
    Bytes,
}

/// Which bit patterns are valid values of a type. Each variant needs more checking at a launch than
/// the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Validity {
    /// All bit patterns are valid, or nothing is known about the type.
    AnyBytes,
    /// All are valid, once each nonzero `bool` has been normalised to one.
    Bools,
    /// Some are invalid, so each value must be checked.
    Restricted,
}

/// A value, or a part of one. Parts of size zero are left out, and so are variants that cannot
/// exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// Its name in Rust, or its position in a tuple.
    pub name: String,
    /// Its offset in bytes from the start of its parent field.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
    /// What it holds.
    pub kind: FieldKind,
    /// Its type, as Rust writes it.
    pub type_name: String,
    /// Its valid values, read as an unsigned integer. It is empty if there is no such limit.
    pub ranges: Vec<RangeInclusive<u128>>,
    /// Its parts.
    pub fields: Vec<Field>,
    /// The strictest validity of this field and all of its parts.
    pub validity: Validity,
}

impl Field {
    /// A field without parts, at offset zero and without a name.
    pub fn new(
        kind: FieldKind,
        size: usize,
        type_name: String,
        ranges: Vec<RangeInclusive<u128>>,
    ) -> Self {
        let validity = match kind {
            _ if !ranges.is_empty() => Validity::Restricted,
            FieldKind::Enum => Validity::Restricted,
            FieldKind::Number(Element::Number(DType::Bool)) => Validity::Bools,
            _ => Validity::AnyBytes,
        };
        let (name, fields) = (String::new(), Vec::new());
        Self { name, offset: 0, size, kind, type_name, ranges, fields, validity }
    }

    /// Adds a part.
    pub fn push(&mut self, part: Self) {
        self.validity = self.validity.max(part.validity);
        self.fields.push(part);
    }

    /// Each part with its offset. For an array, that is every element.
    pub fn parts(&self) -> impl Iterator<Item = (usize, &Self)> {
        self.fields.iter().flat_map(|part| {
            let count = if self.kind == FieldKind::Array { self.size / part.size } else { 1 };
            (0..count).map(move |index| (part.offset + index * part.size, part))
        })
    }

    /// An enum's tag.
    pub fn tag(&self) -> Option<&Self> {
        let first = self.fields.first().filter(|_| self.kind == FieldKind::Enum);
        first.filter(|first| matches!(first.kind, FieldKind::Number(_)))
    }

    /// The header lines for this field and its parts. `path` is its name, prefixed by those of its
    /// parents, with dots between them.
    pub fn to_header(&self, path: &str) -> String {
        let mut kind: String = match self.kind {
            FieldKind::Number(element) => element.name(),
            FieldKind::Pointer => "pointer".into(),
            FieldKind::Struct => "struct".into(),
            FieldKind::Array => "array".into(),
            FieldKind::Enum => "enum".into(),
            FieldKind::Variant(None) => "variant".into(),
            FieldKind::Variant(Some(tag)) => format!("variant={tag}"),
            FieldKind::Bytes => "bytes".into(),
        };
        for range in &self.ranges {
            write!(kind, ":{}-{}", range.start(), range.end()).expect("a String grows");
        }
        let Self { offset, size, type_name, .. } = self;
        let mut lines = String::from("// ");
        for c in format!("field {path} {offset} {size} {kind} {type_name}").chars() {
            match c {
                ' '..='~' if c != '\\' => lines.push(c),
                _ => lines.extend(c.escape_unicode()),
            }
        }
        lines.push('\n');
        lines.extend(
            self.fields.iter().map(|part| part.to_header(&format!("{path}.{}", part.name))),
        );
        lines
    }

    /// Parses `PATH OFFSET SIZE KIND TYPE`, and returns the field's nesting depth with the field.
    pub(crate) fn from_header(line: &str) -> Result<(usize, Self), String> {
        let &[path, offset, size, kind, type_name] = &line.splitn(5, ' ').collect::<Vec<_>>()[..]
        else {
            return Err("a field needs a path, an offset, a size, a kind and a type".into());
        };
        let (offset, size) =
            offset.parse().ok().zip(size.parse().ok()).ok_or("a size is not a number")?;
        let unknown = || format!("`{kind}` is not a kind of field of {size} bytes");
        let mut words = kind.split(':');
        let kind = parse_kind(words.next().unwrap_or_default(), size).ok_or_else(unknown)?;
        let range = |text: &str| {
            let (start, end) = text.split_once('-').filter(|_| size <= size_of::<u128>())?;
            Some(start.parse().ok()?..=end.parse().ok()?)
        };
        let ranges = words.map(range).collect::<Option<_>>().ok_or_else(unknown)?;
        let name = path.rsplit('.').next().unwrap_or(path).into();
        let field = Self { name, offset, ..Self::new(kind, size, type_name.into(), ranges) };
        match path.matches('.').count() {
            depth @ ..MAX_DEPTH => Ok((depth, field)),
            _ => Err(format!("fields can be nested at most {MAX_DEPTH} deep")),
        }
    }

    /// Adds `part` to the last field that lies `depth` levels below this one.
    pub(crate) fn insert(&mut self, depth: usize, part: Self) -> Result<(), String> {
        let misplaced = format!("the field `{}` does not fit where it is", part.name);
        if depth > 0 {
            self.validity = self.validity.max(part.validity);
            return self.fields.last_mut().ok_or(misplaced)?.insert(depth - 1, part);
        }
        let is_allowed = match (self.kind, part.kind) {
            (parent, FieldKind::Variant(_)) => parent == FieldKind::Enum,
            (FieldKind::Enum, FieldKind::Number(_)) => self.fields.is_empty(),
            (FieldKind::Array, _) => {
                self.fields.is_empty() && part.offset == 0 && self.size.is_multiple_of(part.size)
            }
            (parent, _) => matches!(parent, FieldKind::Struct | FieldKind::Variant(_)),
        };
        if !is_allowed || part.offset.saturating_add(part.size) > self.size {
            return Err(misplaced);
        }
        self.push(part);
        Ok(())
    }
}

fn parse_kind(word: &str, size: usize) -> Option<FieldKind> {
    let kind = match word {
        "pointer" if size == 8 => FieldKind::Pointer,
        "struct" => FieldKind::Struct,
        "array" => FieldKind::Array,
        "enum" => FieldKind::Enum,
        "variant" => FieldKind::Variant(None),
        "bytes" => FieldKind::Bytes,
        _ => match word.strip_prefix("variant=") {
            Some(tag) => FieldKind::Variant(Some(tag.parse().ok()?)),
            None => FieldKind::Number(Element::parse(word).filter(|it| it.size() == Some(size))?),
        },
    };
    (size > 0).then_some(kind)
}
