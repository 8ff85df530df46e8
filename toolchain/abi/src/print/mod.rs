//! How the text of a `print!` gets from a kernel to the host.
//!
//! `core::fmt` is too much for a GPU: it is 800 KB of PTX, and its indirect calls need a large stack
//! for every resident thread. So a kernel sends its format string and its values, and the host
//! formats them. That also gives exactly Rust's text, which a smaller formatter on the GPU would
//! have to imitate.
//!
//! Each `print!` is one message, of one of two forms:
//! - [`Tag::Text`], and then UTF-8 up to the end. The kernel has formatted this itself.
//! - The format string as a [`Tag::Str`] value, and then the values that its placeholders use, in
//!   the order of [`Placeholder::arguments`].
//!
//! Stored PTX depends on these messages and on the [`Ring`], so neither may change within a format
//! version.

mod ring;
mod template;

pub use ring::{Chunk, Queue, Ring};
pub use template::{Align, Argument, Count, Piece, Placeholder, Style, parse};

macro_rules! tags {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The first byte of a value, which says what follows. Numbers are little-endian, and a length
        /// is a `u64`.
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Tag {
            $($(#[$doc])* $name,)*
        }

        impl Tag {
            /// The tag that is stored as `byte`, if there is one.
            pub fn from_byte(byte: u8) -> Option<Self> {
                [$(Self::$name),*].get(usize::from(byte)).copied()
            }
        }
    };
}

tags! {
    /// It starts a message that needs no formatting.
    Text,
    /// The length, and that many bytes of UTF-8.
    Str,
    /// A byte with the integer's size, and that many bytes.
    Unsigned,
    /// The same as for `Unsigned`.
    Signed,
    /// Two bytes.
    F16,
    /// Two bytes.
    BF16,
    /// Four bytes.
    F32,
    /// Eight bytes.
    F64,
    /// One byte.
    Bool,
    /// Four bytes.
    Char,
    /// Three `u32`.
    Dim3,
    /// The length, and that many values. It stands for arrays, slices and vectors.
    List,
    /// The length, and that many values.
    Tuple,
    /// One value.
    Some,
    /// Nothing.
    None,
}
