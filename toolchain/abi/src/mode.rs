//! The table of parameter kinds, and the header line that names one.
//!
//! The device library writes signatures from this table, and the link step and the host read them
//! with it. The link step can have no dependency, so it includes this file, which must therefore
//! use nothing else of this crate.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use Passing::{Address, Item, Length, Shape, Staged, Strided, TensorMap};

/// The size of an encoded tensor map, in bytes.
pub const TENSOR_MAP_SIZE: usize = 128;
/// Its alignment, in bytes.
pub const TENSOR_MAP_ALIGN: usize = 64;

/// How a parameter reaches the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `T`.
    Value,
    /// `Constant<T>`.
    Constant,
    /// `&[T]`: an address and a length, as two launch parameters.
    Slice,
    /// `View<T, N>`: an address, `N` lengths and `N` strides in bytes, as one.
    View,
    /// `Output<T, N>`: an address and `N` lengths, as one.
    Output,
    /// `Rows<T>`: an address, the number of rows and their length, as one.
    Rows,
    /// `PerRow<T>`: an address and a length, as one.
    PerRow,
    /// `&T`.
    Reference,
    /// `*const T`.
    Pointer,
    /// `*mut T`.
    PointerMut,
    /// `InputMap<T, N, B>`: a tensor map and the array's shape, as two launch parameters.
    InputMap,
    /// `OutputMap<T, N, B>`: the same, for an array that the kernel writes.
    OutputMap,
    /// `Operands<T, N, S>`: a tensor map, and what a `View` has with a ring of stages, as two.
    Operands,
    /// `Products<T, N, S>`: the same, for an array that the kernel writes.
    Products,
    /// `Sums<T, N, S>`: the same, for an array that any block may add to.
    Sums,
}

/// What a launch passes for a parameter. Addresses, lengths and strides have 64 bits.
#[derive(Clone, Copy)]
enum Passing {
    /// The item itself.
    Item,
    /// An address.
    Address,
    /// An address and a length, as two launch parameters.
    Length,
    /// An address, a length for each axis that the type states, and this many more.
    Shape(usize),
    /// An address, and a length and a stride for each axis.
    Strided,
    /// Two launch parameters. The first is an encoded tensor map. The second has 32-bit numbers:
    /// whether there is an array at all, and then its length along each axis.
    TensorMap,
    /// Two launch parameters: a tensor map, and the words of [`Strided`] with one more for a ring.
    Staged,
}

/// One row of the table, which describes a [`Mode`].
#[derive(Clone, Copy)]
struct Row {
    mode: Mode,
    /// Its word in a header.
    word: &'static str,
    /// Its type in Rust, where `T` is the item and `N` the rank. A tensor map's box is left out.
    rust: &'static str,
    passing: Passing,
    /// Whether the kernel may write the array, whatever its items are.
    is_written: bool,
}

const fn row(mode: Mode, word: &'static str, rust: &'static str, passing: Passing) -> Row {
    Row { mode, word, rust, passing, is_written: false }
}

const fn written(row: Row) -> Row {
    Row { is_written: true, ..row }
}

/// One row for each mode, in the order of the enum.
const TABLE: [Row; 15] = [
    row(Mode::Value, "value", "T", Item),
    row(Mode::Constant, "constant", "Constant<T>", Item),
    row(Mode::Slice, "slice", "&[T]", Length),
    row(Mode::View, "view", "View<T, N>", Strided),
    written(row(Mode::Output, "output", "Output<T, N>", Shape(0))),
    written(row(Mode::Rows, "rows", "Rows<T>", Shape(1))),
    written(row(Mode::PerRow, "per_row", "PerRow<T>", Shape(0))),
    row(Mode::Reference, "reference", "&T", Address),
    row(Mode::Pointer, "pointer", "*const T", Address),
    written(row(Mode::PointerMut, "pointer_mut", "*mut T", Address)),
    row(Mode::InputMap, "input_map", "InputMap<T, N>", TensorMap),
    written(row(Mode::OutputMap, "output_map", "OutputMap<T, N>", TensorMap)),
    row(Mode::Operands, "operands", "Operands<T, N>", Staged),
    written(row(Mode::Products, "products", "Products<T, N>", Staged)),
    written(row(Mode::Sums, "sums", "Sums<T, N>", Staged)),
];

const _: () = {
    let mut position = 0;
    while position < TABLE.len() {
        assert!(TABLE[position].mode as usize == position, "the table is out of order");
        position += 1;
    }
};

impl Mode {
    const fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// Every mode.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        TABLE.iter().map(|row| row.mode)
    }

    /// Its word in a header.
    pub const fn word(self) -> &'static str {
        self.row().word
    }

    /// What comes before and after the item and the rank in its Rust type.
    pub fn brackets(self) -> (&'static str, &'static str) {
        let (before, after) = self.row().rust.split_once('T').expect("every type has an item");
        (before, after.trim_start_matches(", N"))
    }

    /// Whether its type states a rank, which is otherwise one.
    pub const fn has_rank(self) -> bool {
        matches!(self.row().rust.as_bytes(), [.., b'N', b'>'])
    }

    /// Whether the kernel gets the item itself, rather than an address.
    pub const fn is_by_value(self) -> bool {
        matches!(self.row().passing, Item)
    }

    /// Whether the kernel gets the array as a tensor map.
    pub const fn is_tensor_map(self) -> bool {
        matches!(self.row().passing, TensorMap | Staged)
    }

    /// Whether the array's tiles go through stages in shared memory that the launch lays out.
    pub const fn is_staged(self) -> bool {
        matches!(self.row().passing, Staged)
    }

    /// Whether the kernel may write the array, whatever its items are.
    pub const fn is_written(self) -> bool {
        self.row().is_written
    }

    /// How many launch parameters it takes up.
    pub const fn launch_count(self) -> usize {
        if matches!(self.row().passing, Length | TensorMap | Staged) { 2 } else { 1 }
    }

    /// The size in bytes of its launch parameter number `part`, counting from zero.
    pub const fn launch_size(self, part: usize, item_size: usize, rank: usize) -> usize {
        match self.row().passing {
            Item => item_size,
            Address | Length => 8,
            Shape(more) => 8 + 8 * (rank + more),
            Strided => 8 + 16 * rank,
            TensorMap | Staged if part == 0 => TENSOR_MAP_SIZE,
            Staged => 16 + 16 * rank,
            TensorMap => 4 + 4 * rank,
        }
    }
}

/// What follows `parameter` in a header: `NAME MODE SIZE ALIGN TYPE`.
pub struct ParameterLine<'a> {
    pub name: &'a str,
    pub mode: Mode,
    pub rank: usize,
    pub size: usize,
    pub align: usize,
    /// The item's type, such as `[u8;3]`.
    pub item: &'a str,
}

impl<'a> ParameterLine<'a> {
    pub fn parse(line: &'a str) -> Result<Self, String> {
        let &[name, mode, size, align, item] = &line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err("a parameter needs a name, a mode, a size, an alignment and a type".into());
        };
        let (word, rank) =
            mode.split_at(mode.find(|c: char| c.is_ascii_digit()).unwrap_or(mode.len()));
        let known = Mode::all().find(|known| known.word() == word);
        let rank = if rank.is_empty() { Some(1) } else { rank.parse().ok() };
        let (mode, rank) = known.zip(rank).ok_or(format!("`{mode}` is not a mode"))?;
        let (size, align) =
            size.parse().ok().zip(align.parse().ok()).ok_or("a size is not a number")?;
        Ok(Self { name, mode, rank, size, align, item })
    }
}
