//! One parameter of a kernel.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::mode::{Mode, ParameterLine};
use crate::{DType, Field, TensorBox, Validity};

/// The most axes that a `View` or an `Output` has.
pub const MAX_PARAMETER_RANK: usize = 32;

/// The longest axis of a `View` or an `Output` that has more than one.
pub const MAX_AXIS_LEN: usize = i32::MAX as usize;

/// What is left of a type once its array lengths are taken off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// A number that arrays can hold.
    Number(DType),
    /// An atomic one.
    Atomic(DType),
    /// `i128`.
    I128,
    /// `u128`.
    U128,
    /// Anything else: a struct, a tuple, an enum or a `char`.
    Struct,
    /// The same, if it can change behind a shared reference.
    Cell,
}

/// A kernel's parameter. Its *item* is the `T` of its [`Mode`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name in Rust.
    pub name: String,
    /// How it is passed.
    pub mode: Mode,
    /// Whether it is an `Option` of a slice, a `View` or a tensor map. `None` is passed as zeros.
    pub is_optional: bool,
    /// Its type as the kernel's source has it, with the instance's generic arguments filled in.
    /// Format 1 does not have that.
    pub written_type: Option<String>,
    /// The `N` of a `View`, an `Output` or a tensor map, and otherwise one.
    pub rank: usize,
    /// The size of an item.
    pub size: usize,
    /// The alignment of an item.
    pub align: usize,
    /// What an item is made of.
    pub element: Element,
    /// If an item is an array, its lengths, outermost first.
    pub lengths: Vec<usize>,
    /// Rust's name for the element, if that is `usize`, `isize`, or a struct with a simple one.
    pub element_name: Option<String>,
    /// Whether the element is a struct for which any bytes are valid.
    pub is_plain_struct: bool,
    /// If the element is a struct that derives `Plain`, or an `Option` of one, a hash of its definition.
    pub derived: Option<u64>,
    /// The fields of an element that [is a struct](Self::is_struct). Format 1 does not have them.
    pub layout: Option<Field>,
    /// Whether the PTX itself takes any nonzero byte in this array of `bool` for true.
    pub normalises_bools: bool,
    /// Whether it is an `Output` whose code reads the stride of each [axis](crate::OutputAxis).
    pub is_strided: bool,
    /// If it is divided into tiles, the length of a tile along each of the last axes. Otherwise it is empty.
    pub tile: Vec<usize>,
    /// The box of a tensor map. A parsed signature has one for exactly those parameters.
    pub tensor_box: Option<TensorBox>,
    /// If it is `Groups`, the lanes of each group.
    pub group_lanes: Option<u32>,
    /// Whether it is a `Scatter`, whose items belong to no thread.
    pub is_scatter: bool,
}

impl Element {
    /// The element that Rust or a header calls `name`.
    pub fn parse(name: &str) -> Option<Self> {
        // To a kernel, a complex number is a struct with two fields.
        let numbers = || DType::ALL.iter().copied().filter(|dtype| !dtype.is_complex());
        let number = |name: &str| numbers().find(|dtype| dtype.rust_name() == name);
        Some(match name {
            "i128" => Self::I128,
            "u128" => Self::U128,
            "isize" => Self::Number(DType::I64),
            "usize" => Self::Number(DType::U64),
            "struct" => Self::Struct,
            "cell" => Self::Cell,
            _ => match name.to_lowercase().strip_prefix("atomic") {
                Some(rest) => Self::Atomic(number(rest.trim_start_matches('_'))?),
                None => Self::Number(number(name)?),
            },
        })
    }

    /// The dtype of the arrays that hold it, if it has one.
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Number(dtype) | Self::Atomic(dtype) => Some(dtype),
            _ => None,
        }
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Number(dtype) => dtype.rust_name().into(),
            Self::Atomic(dtype) => format!("Atomic{}", dtype.rust_name().to_uppercase()),
            Self::I128 => "i128".into(),
            Self::U128 => "u128".into(),
            Self::Struct | Self::Cell => "struct".into(),
        }
    }

    pub(crate) fn size(self) -> Option<usize> {
        match self {
            Self::I128 | Self::U128 => Some(16),
            _ => self.dtype().map(DType::size),
        }
    }
}

/// Reads an element and its lengths from the `TYPE` of a header line, such as `[[u8;3];2]`.
fn parse_item(mut text: &str) -> Result<(Element, Vec<usize>), String> {
    let (whole, mut lengths) = (text, Vec::new());
    let unknown = || format!("`{whole}` is not a type that a kernel can take");
    while let Some(inside) = text.trim().strip_prefix('[') {
        let (item, len) = inside
            .strip_suffix(']')
            .and_then(|inside| inside.rsplit_once(';'))
            .ok_or_else(unknown)?;
        lengths.push(len.trim().parse().map_err(|_| unknown())?);
        text = item;
    }
    Ok((Element::parse(text.trim()).ok_or_else(unknown)?, lengths))
}

fn size_of_item(element: Element, lengths: &[usize]) -> Option<usize> {
    lengths.iter().try_fold(element.size()?, |size, &len| size.checked_mul(len))
}

impl Parameter {
    /// Whether the kernel gets the item itself, rather than an address.
    pub fn is_by_value(&self) -> bool {
        self.mode.is_by_value()
    }

    /// Whether the caller may pass no array at all, which the kernel gets as a null address.
    pub fn takes_null(&self) -> bool {
        self.is_optional || matches!(self.mode, Mode::Pointer | Mode::PointerMut)
    }

    /// Whether its element is no number: a struct, a tuple, an enum or a `char`.
    pub fn is_struct(&self) -> bool {
        matches!(self.element, Element::Struct | Element::Cell)
    }

    /// Which bytes are a valid item.
    pub fn validity(&self) -> Validity {
        match (&self.layout, self.element) {
            (Some(layout), _) => layout.validity,
            (None, Element::Number(DType::Bool)) => Validity::Bools,
            (None, _) => Validity::AnyBytes,
        }
    }

    /// Whether the kernel may change the array that is passed.
    pub fn is_written(&self) -> bool {
        let is_shared_mutable = matches!(self.element, Element::Atomic(_) | Element::Cell);
        self.mode.is_written() || (is_shared_mutable && !self.is_by_value())
    }

    /// The sizes of the launch parameters that it takes up.
    pub fn launch_sizes(&self) -> impl Iterator<Item = usize> {
        (0..self.mode.launch_count()).map(|part| self.mode.launch_size(part, self.size, self.rank))
    }

    /// From `NAME MODE SIZE ALIGN TYPE`.
    pub(crate) fn from_header(line: &str) -> Result<Self, String> {
        let ParameterLine { name, mode, rank, size, align, item } = ParameterLine::parse(line)?;
        Self::new(name, (mode, rank), (size, align), parse_item(item)?)
    }

    /// Adds the field that a header's `field` line describes. The first is the element itself.
    pub(crate) fn add_field(&mut self, line: &str) -> Result<(), String> {
        let (depth, field) = Field::from_header(line)?;
        let size = self.lengths.iter().try_fold(field.size, |size, &len| size.checked_mul(len));
        let is_element = self.is_struct() && field.offset == 0 && size == Some(self.size);
        match (&mut self.layout, depth) {
            (Some(layout), 1..) => return layout.insert(depth - 1, field),
            (None, 0) if is_element => self.layout = Some(field),
            _ => return Err(format!("the fields of `{}` do not fit its type", self.name)),
        }
        Ok(())
    }

    /// Adds the box that a header's `box` line describes.
    pub(crate) fn add_box(&mut self, line: &str) -> Result<(), String> {
        let is_number = matches!(self.element, Element::Number(dtype) if dtype != DType::Bool);
        let tensor_box = TensorBox::from_header(line, self.size)?;
        let is_map = self.mode.is_tensor_map() && is_number && self.lengths.is_empty();
        if !is_map || tensor_box.shape().len() != self.rank {
            return Err(format!("the box of `{}` does not fit its type", self.name));
        }
        self.tensor_box = Some(tensor_box);
        Ok(())
    }

    /// Adds the lengths of a header's `tile` line.
    pub(crate) fn add_tile(&mut self, line: &str) -> Result<(), String> {
        let lengths = line.split_whitespace().map(|len| len.parse().ok().filter(|&len| len > 0));
        self.tile = lengths.collect::<Option<_>>().unwrap_or_default();
        let ranks = if self.mode.is_staged() { 2..=2 } else { 1..=self.rank };
        match (self.mode == Mode::Output || self.mode.is_staged())
            && ranks.contains(&self.tile.len())
        {
            true => Ok(()),
            false => Err(format!("the tiles of `{}` do not fit its type", self.name)),
        }
    }

    /// A parameter whose items are numbers, or arrays of numbers with these `lengths`.
    pub fn of_numbers(
        name: &str,
        mode: Mode,
        rank: usize,
        element: Element,
        lengths: Vec<usize>,
    ) -> Result<Self, String> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(format!("`{name}` is not a parameter's name"));
        }
        let (size, align) = size_of_item(element, &lengths)
            .zip(element.size())
            .ok_or(format!("the size of `{name}` is not known; write a struct as `[u8; SIZE]`"))?;
        Self::new(name, (mode, rank), (size, align), (element, lengths))
    }

    /// Wraps the parameter in an `Option`, if its mode allows that.
    pub fn make_optional(&mut self) -> Result<(), String> {
        if !matches!(self.mode, Mode::Slice | Mode::View)
            && !matches!(self.mode, Mode::InputMap | Mode::OutputMap)
        {
            return Err(format!(
                "`{}` is optional, but is neither a slice nor a `View` nor a tensor map",
                self.name
            ));
        }
        self.is_optional = true;
        Ok(())
    }

    /// Notes a header's `strided` line.
    pub(crate) fn make_strided(&mut self) -> Result<(), String> {
        if self.mode != Mode::Output || self.rank == 1 {
            return Err(format!("`{}` is strided, but is no `Output` of several axes", self.name));
        }
        self.is_strided = true;
        Ok(())
    }

    /// Notes a header's `groups` line.
    pub(crate) fn make_grouped(&mut self, lanes: u32) -> Result<(), String> {
        if (self.mode, self.rank) != (Mode::Output, 1) || !crate::groups::is_size(lanes as usize) {
            return Err(format!("`{}` cannot have groups of {lanes} lanes", self.name));
        }
        self.group_lanes = Some(lanes);
        Ok(())
    }

    /// Notes a header's `scatter` line.
    pub(crate) fn make_scatter(&mut self) -> Result<(), String> {
        if self.mode != Mode::Output || self.align != self.size {
            return Err(format!("`{}` is a scatter, but is no output of aligned words", self.name));
        }
        self.is_scatter = true;
        Ok(())
    }

    fn new(
        name: &str,
        (mode, rank): (Mode, usize),
        (size, align): (usize, usize),
        (element, lengths): (Element, Vec<usize>),
    ) -> Result<Self, String> {
        let parameter = Self {
            name: name.into(),
            mode,
            is_optional: false,
            written_type: None,
            rank,
            size,
            align,
            element,
            lengths,
            element_name: None,
            is_plain_struct: false,
            derived: None,
            layout: None,
            normalises_bools: false,
            is_strided: false,
            tile: Vec::new(),
            tensor_box: None,
            group_lanes: None,
            is_scatter: false,
        };
        parameter.checked()
    }

    fn checked(self) -> Result<Self, String> {
        let most = if self.mode.has_rank() { MAX_PARAMETER_RANK } else { 1 };
        if !(1..=most).contains(&self.rank) {
            return Err(format!("`{}` cannot have {} axes", self.name, self.rank));
        }
        let is_sound = (1..=1 << 30).contains(&self.size)
            && self.align.is_power_of_two()
            && self.size.is_multiple_of(self.align)
            && self.element.size().is_none_or(|size| {
                size <= self.align && size_of_item(self.element, &self.lengths) == Some(self.size)
            });
        if is_sound {
            Ok(self)
        } else {
            Err(format!("the size and alignment of `{}` do not fit its type", self.name))
        }
    }

    /// Its lines in a header.
    pub(crate) fn to_header(&self) -> String {
        let (Self { name, size, align, .. }, mode) = (self, self.mode.word());
        let rank = if self.rank > 1 { format!("{}", self.rank) } else { String::new() };
        let item = self.item().replace(' ', "");
        let optional = if self.is_optional { "// optional\n" } else { "" };
        format!(
            "// parameter {name} {mode}{rank} {size} {align} {item}\n// written {self}\n{optional}"
        )
    }

    fn item(&self) -> String {
        let element =
            self.layout.as_ref().map_or_else(|| self.element.name(), |it| it.type_name.clone());
        self.lengths.iter().rfold(element, |item: String, len| format!("[{item}; {len}]"))
    }
}

/// The parameter's type as it was written, or else as Rust would write it.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(written) = &self.written_type {
            return f.write_str(written);
        }
        let (before, after) = self.mode.brackets();
        match (self.mode, self.rank) {
            (Mode::View, rank) | (_, rank @ 2..) => {
                write!(f, "{before}{}, {rank}{after}", self.item())
            }
            _ => write!(f, "{before}{}{after}", self.item()),
        }
    }
}
