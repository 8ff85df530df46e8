//! What `#[derive(Plain)]` checks and records about a struct.

use ferrokern_abi::DType;

use crate::{Item, Plain};

/// What an [`Item`] is made of. All but a number have a hash of their parts.
#[derive(Clone, Copy)]
pub enum Form {
    /// An array can have it as its dtype.
    Number(DType),
    /// A struct that derives `Plain`.
    Struct(u64),
    /// An array or a 128-bit integer.
    Other(u64),
}

impl Form {
    /// `names` has the name of the struct and those of its `fields`.
    pub const fn of_struct(names: &str, fields: &[Self]) -> Self {
        Self::Struct(hash(names.as_bytes(), fields))
    }

    pub(crate) const fn other(label: &[u8], parts: &[Self]) -> Self {
        Self::Other(hash(label, parts))
    }

    /// A number that changes with any name, type or length in the item.
    pub const fn fingerprint(self) -> u64 {
        match self {
            Self::Number(dtype) => dtype as u64,
            Self::Struct(hash) | Self::Other(hash) => hash,
        }
    }
}

/// The 64-bit FNV-1a hash of `label` and of the fingerprints of `parts`.
const fn hash(label: &[u8], mut parts: &[Form]) -> u64 {
    let mut hash = mix(0xcbf2_9ce4_8422_2325, label);
    while let [part, rest @ ..] = parts {
        hash = mix(hash, &part.fingerprint().to_le_bytes());
        parts = rest;
    }
    hash
}

const fn mix(mut hash: u64, mut bytes: &[u8]) -> u64 {
    while let [byte, rest @ ..] = bytes {
        hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
        bytes = rest;
    }
    hash
}

/// The size of a field of a struct that derives `Plain`. The bounds refuse any unsuitable type.
pub const fn field_size<T: Plain + Item>() -> usize {
    assert!(size_of::<T>() > 0, "a field of a struct that derives `Plain` cannot have size zero");
    size_of::<T>()
}
