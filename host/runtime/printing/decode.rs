//! Reads the values in a kernel's message.

use ferrokern_abi::Dim3;
use ferrokern_abi::print::Tag;
use ferrokern_std::{bf16, f16};

pub enum Value<'a> {
    Str(&'a str),
    Unsigned(u128),
    /// The number, and its bits without sign extension, which is what `{:x}` shows.
    Signed(i128, u128),
    F16(f16),
    BF16(bf16),
    F32(f32),
    F64(f64),
    Bool(bool),
    Char(char),
    Dim3(Dim3),
    List(Vec<Self>),
    Tuple(Vec<Self>),
    Option(Option<Box<Self>>),
}

/// The rest of a message. Each method gives `None` if the message is damaged.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn value(&mut self) -> Option<Value<'a>> {
        let [tag] = self.bytes()?;
        Some(match Tag::from_byte(tag)? {
            Tag::Text => return None,
            Tag::Str => {
                let len = self.length()?;
                Value::Str(str::from_utf8(self.0.split_off(..len)?).ok()?)
            }
            Tag::Unsigned => Value::Unsigned(self.integer()?.0),
            Tag::Signed => {
                let (bits, unused) = self.integer()?;
                Value::Signed((bits.checked_shl(unused)? as i128) >> unused, bits)
            }
            Tag::F16 => Value::F16(f16::from_le_bytes(self.bytes()?)),
            Tag::BF16 => Value::BF16(bf16::from_le_bytes(self.bytes()?)),
            Tag::F32 => Value::F32(f32::from_le_bytes(self.bytes()?)),
            Tag::F64 => Value::F64(f64::from_le_bytes(self.bytes()?)),
            Tag::Bool => Value::Bool(self.bytes()? != [0]),
            Tag::Char => Value::Char(char::from_u32(self.word()?)?),
            Tag::Dim3 => Value::Dim3(Dim3::new(self.word()?, self.word()?, self.word()?)),
            Tag::List => Value::List(self.values()?),
            Tag::Tuple => Value::Tuple(self.values()?),
            Tag::Some => Value::Option(Some(Box::new(self.value()?))),
            Tag::None => Value::Option(None),
        })
    }

    fn values(&mut self) -> Option<Vec<Value<'a>>> {
        (0..self.length()?).map(|_| self.value()).collect()
    }

    /// The bits of an integer, and how many of the 128 its type does not have.
    fn integer(&mut self) -> Option<(u128, u32)> {
        let ([size], mut bytes) = (self.bytes()?, [0; 16]);
        bytes.get_mut(..size.into())?.copy_from_slice(self.0.split_off(..size.into())?);
        Some((u128::from_le_bytes(bytes), 128 - 8 * u32::from(size)))
    }

    fn length(&mut self) -> Option<usize> {
        self.bytes().map(usize::from_le_bytes)
    }

    fn word(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}
