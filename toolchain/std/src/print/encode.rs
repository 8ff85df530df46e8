//! Writes the values that the host can format.

use alloc::string::String;
use alloc::vec::Vec;

use ferrokern_abi::print::Tag;

use super::Message;
use crate::{Dim3, bf16, f8e4m3, f8e5m2, f16};

/// Every type has this trait. Specialisation picks out those that the host knows, even where a generic
/// function prints a `T: Display`.
pub trait Encode {
    /// Whether the host can format the type.
    const IS_KNOWN: bool;

    fn encode(&self, message: &mut Message);
}

impl<T: ?Sized> Encode for T {
    default const IS_KNOWN: bool = false;

    default fn encode(&self, _: &mut Message) {}
}

/// The values of a `print!`: all but the last, or `()` if there are none, and then the last.
pub struct Values<A, B>(pub A, pub B);

/// Implements the trait for types that are known if all their `parts` are.
macro_rules! encode {
    ($(
        [$($generics:tt)*] $type:ty $(where $($part:ident),+)?: |$value:pat_param, $message:ident| $body:expr;
    )*) => {$(
        impl<$($generics)*> Encode for $type {
            const IS_KNOWN: bool = true $($(&& <$part as Encode>::IS_KNOWN)+)?;

            #[inline]
            fn encode(&self, $message: &mut Message) {
                let $value = self;
                $body
            }
        }
    )*};
}

encode! {
    [A, B] Values<A, B> where A, B: |Values(others, last), message| {
        // The `()` that starts the list is no value. Every value is a reference, so it has a size.
        if size_of::<A>() > 0 {
            A::encode(others, message);
        }
        B::encode(last, message);
    };
    [T: ?Sized] &T where T: |value, message| T::encode(value, message);
    [T: ?Sized] &mut T where T: |value, message| T::encode(value, message);
    [] f8e4m3: |value, message| value.to_f32().encode(message);
    [] f8e5m2: |value, message| value.to_f32().encode(message);
    [] f16: |value, message| message.put_value(Tag::F16, &value.to_le_bytes());
    [] bf16: |value, message| message.put_value(Tag::BF16, &value.to_le_bytes());
    [] f32: |value, message| message.put_value(Tag::F32, &value.to_le_bytes());
    [] f64: |value, message| message.put_value(Tag::F64, &value.to_le_bytes());
    [] bool: |value, message| message.put_value(Tag::Bool, &[u8::from(*value)]);
    [] char: |value, message| message.put_value(Tag::Char, &u32::from(*value).to_le_bytes());
    [] Dim3: |&Dim3 { x, y, z }, message| {
        message.put_value(Tag::Dim3, [x, y, z].map(u32::to_le_bytes).as_flattened());
    };
    [] str: |text, message| {
        message.put_length(Tag::Str, text.len());
        message.put(text.as_bytes());
    };
    [] String: |text, message| str::encode(text, message);
    [T] [T] where T: |items, message| {
        message.put_length(Tag::List, items.len());
        items.iter().for_each(|item| T::encode(item, message));
    };
    [T, const N: usize] [T; N] where T: |items, message| <[T]>::encode(items, message);
    [T] Vec<T> where T: |items, message| <[T]>::encode(items, message);
    [T] Option<T> where T: |option, message| {
        message.put(&[if option.is_some() { Tag::Some } else { Tag::None } as u8]);
        option.iter().for_each(|value| T::encode(value, message));
    };
    [] (): |(), message| message.put_length(Tag::Tuple, 0);
}

macro_rules! integers {
    ($tag:ident: $($type:ty),*) => {
        encode! {$(
            [] $type: |value, message| {
                message.put(&[Tag::$tag as u8, size_of::<$type>() as u8]);
                message.put(&value.to_le_bytes());
            };
        )*}
    };
}

integers!(Unsigned: u8, u16, u32, u64, u128, usize);
integers!(Signed: i8, i16, i32, i64, i128, isize);

/// Implements the trait for the tuple of these types, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $first_value:ident $(, $type:ident $value:ident)*) => {
        encode! {
            [$first $(, $type)*] ($first, $($type),*) where $first $(, $type)*:
            |($first_value, $($value),*), message| {
                message.put_length(Tag::Tuple, [stringify!($first) $(, stringify!($type))*].len());
                $first::encode($first_value, message);
                $($type::encode($value, message);)*
            };
        }
        tuples!($($type $value),*);
    };
}

// Longer tuples have no `Debug`.
tuples!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l);

impl Message {
    #[inline]
    fn put_value(&mut self, tag: Tag, bytes: &[u8]) {
        self.put(&[tag as u8]);
        self.put(bytes);
    }

    #[inline]
    fn put_length(&mut self, tag: Tag, len: usize) {
        self.put_value(tag, &(len as u64).to_le_bytes());
    }
}
