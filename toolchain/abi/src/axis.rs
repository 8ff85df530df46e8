//! One axis of an `Output` that has several, as a launch passes it.

/// A length and a stride, in one 64-bit launch parameter.
///
/// A length needs only the low half. So a launcher that knows nothing of strides passes plain
/// lengths, and thereby describes a row-major array.
#[derive(Clone, Copy, Debug)]
pub struct OutputAxis {
    /// The number of items along it.
    pub len: u32,
    /// The distance between two of them, as a multiple of an item's alignment. If that of the last
    /// axis is zero, none is given, and the array is contiguous.
    pub stride: i32,
}

impl OutputAxis {
    /// Reads a launch parameter.
    #[inline(always)]
    pub const fn from_word(word: usize) -> Self {
        Self { len: word as u32, stride: (word >> 32) as i32 }
    }

    /// The launch parameter.
    pub const fn to_word(self) -> usize {
        self.len as usize | (self.stride as usize) << 32
    }
}
