//! The generic arguments of one instance of a kernel.

use alloc::string::String;
use core::fmt;

/// One generic parameter, and its argument in this instance.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Generic {
    /// The parameter's name, such as `T`.
    pub name: String,
    /// The argument as it appears in the instance's symbol, such as `f32`.
    pub label: String,
    /// The value of a `const` parameter. A type has none.
    pub value: Option<ConstValue>,
    /// The type of a `const` parameter, such as `usize`. Format 1 does not have it.
    pub const_type: Option<String>,
    /// Whether it is listed in `tune(...)`, so that a call may leave it to be chosen.
    pub is_tuned: bool,
}

/// The argument as a caller knows it: `T=f32`, or `N=4`.
impl fmt::Display for Generic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Some(value) => write!(f, "{}={value}", self.name),
            None => write!(f, "{}={}", self.name, self.label),
        }
    }
}

/// The value of a `const` generic parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConstValue {
    /// A `bool`.
    Bool(bool),
    /// An integer of any type.
    Int(i128),
    /// A `char`.
    Char(char),
}

impl ConstValue {
    /// Parses a header's `TYPE NUMBER`, where the number is the value cast to `i128`.
    pub(crate) fn from_header(ty: &str, number: &str) -> Option<Self> {
        let number: i128 = number.parse().ok()?;
        Some(match ty {
            "bool" => Self::Bool(number != 0),
            "char" => Self::Char(char::from_u32(number.try_into().ok()?)?),
            _ => Self::Int(number),
        })
    }

    /// Recovers a value from its label, since format 1 stores only labels. A literal's label is its
    /// value, and no type has such a name.
    pub(crate) fn from_label(label: &str) -> Option<Self> {
        label.parse().map(Self::Int).ok().or_else(|| label.parse().map(Self::Bool).ok())
    }
}

/// The value as a Rust literal.
impl fmt::Display for ConstValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Char(value) => write!(f, "{value:?}"),
        }
    }
}
