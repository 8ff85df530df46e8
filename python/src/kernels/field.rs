//! The layout of a kernel's struct, for `_structs.py`.

use std::hash::{Hash, Hasher};

use ferrokern::untyped::kernel::{self, Element, FieldKind};
use pyo3::prelude::*;

/// A value, or a part of one. Signatures live as long as the process, so it is known by its address,
/// which makes it a cheap key for a cache.
#[pyclass(module = "ferrokern._native", frozen, eq, hash)]
pub struct Field(pub &'static kernel::Field);

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Field {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

#[pymethods]
impl Field {
    #[getter]
    fn name(&self) -> &'static str {
        &self.0.name
    }

    #[getter]
    fn offset(&self) -> usize {
        self.0.offset
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size
    }

    /// For a number, this is NumPy's name for its dtype.
    #[getter]
    fn kind(&self) -> &'static str {
        match self.0.kind {
            FieldKind::Number(Element::I128) => "int128",
            FieldKind::Number(element) => element.dtype().map_or("uint128", |dtype| dtype.name()),
            FieldKind::Pointer => "pointer",
            FieldKind::Struct => "struct",
            FieldKind::Array => "array",
            FieldKind::Enum => "enum",
            FieldKind::Variant(_) => "variant",
            FieldKind::Bytes => "bytes",
        }
    }

    #[getter]
    fn type_name(&self) -> &'static str {
        &self.0.type_name
    }

    /// The tag that chooses this variant, as an unsigned integer.
    #[getter]
    fn tag(&self) -> Option<u128> {
        if let FieldKind::Variant(tag) = self.0.kind { tag } else { None }
    }

    #[getter]
    fn fields(&self) -> Vec<Self> {
        self.0.fields.iter().map(Self).collect()
    }
}
