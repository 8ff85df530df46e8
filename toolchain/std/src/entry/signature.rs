//! Writes a kernel's signature as text, at compile time. docs/toolchain.md has the format.

use ferrokern_abi::{Mode, TENSOR_MAP_ALIGN, TensorBox};

use super::description::{Data, Passed, Passing, Shape};
use super::gpu::MAX_ALIGN;

/// The most bytes that a kernel's launch parameters can have in PTX 8.0, and from PTX 8.1 on.
/// PTX allows 4,352 and 32,764, but the host adds a ticket of 24 bytes, aligned to 8.
const PARAMETER_LIMITS: [usize; 2] = [4328, 32_736];

/// Text under construction, of at most `CAPACITY` bytes.
pub struct Text<const CAPACITY: usize> {
    bytes: [u8; CAPACITY],
    size: usize,
    /// The size of the launch parameters so far, with the padding between them.
    parameter_bytes: usize,
}

impl<const CAPACITY: usize> Text<CAPACITY> {
    pub const fn new(head: &str) -> Self {
        let mut text = Self { bytes: [0; CAPACITY], size: 0, parameter_bytes: 0 };
        text.push(head);
        text
    }

    pub const fn size(&self) -> usize {
        self.size
    }

    pub const fn bytes<const SIZE: usize>(&self) -> [u8; SIZE] {
        *self.bytes.first_chunk().expect("`SIZE` is the text's size")
    }

    /// Adds a line with `key` and then each of `values`.
    pub const fn numbers(&mut self, key: &str, mut values: &[u64]) {
        self.push(key);
        while let [value, rest @ ..] = values {
            self.push(" ").push_digits(*value as u128);
            values = rest;
        }
        self.push("\n");
    }

    /// Adds the line `const name type value`, for a generic constant of type `T`.
    pub const fn constant<T>(&mut self, name: &str, value: i128) {
        self.push("const ").push(name).push(" ").push(core::any::type_name::<T>());
        self.push(if value < 0 { " -" } else { " " }).push_digits(value.unsigned_abs()).push("\n");
    }

    /// Adds the line `parameter name mode size align type`, and those that say more about it.
    pub const fn parameter<T>(&mut self, name: &str, written: &str) {
        let Passing { mode, rank, data, is_optional, tile, tensor_box, .. } = T::PASSING;
        let mut part = 0;
        while part < mode.launch_count() {
            let align = match mode {
                Mode::Value if data.align > MAX_ALIGN => MAX_ALIGN,
                _ if mode.is_by_value() => data.align,
                _ if mode.is_staged() => [TENSOR_MAP_ALIGN, align_of::<usize>()][part],
                _ if mode.is_tensor_map() => [TENSOR_MAP_ALIGN, align_of::<u32>()][part],
                _ => align_of::<usize>(),
            };
            self.reserve(mode.launch_size(part, data.size, rank), align);
            part += 1;
        }
        self.push("parameter ").push(name).push(" ").push(mode.word());
        if rank > 1 {
            self.push_number(rank);
        }
        self.push(" ").push_number(data.size).push(" ");
        self.push_number(data.align).push(" ").push_type(&data).push("\n");
        self.push("written ").push(written).push("\n");
        if is_optional {
            self.push("optional\n");
        }
        if matches!(mode, Mode::Output) && rank > 1 {
            self.push("strided\n");
        }
        if !tile.is_empty() {
            self.push("tile").push_lengths(tile);
        }
        if let (Mode::Products | Mode::Sums, [rows, _]) = (mode, tile) {
            self.numbers("pipelined", &[*rows as u64]);
        }
        if let Some(tensor_box) = &tensor_box {
            self.push_box(tensor_box);
        }
        if let Some(lanes) = T::PASSING.group_lanes {
            self.numbers("groups", &[lanes as u64]);
        }
        if T::PASSING.is_scatter {
            self.push("scatter\n");
        }
        let element = data.element();
        let is_struct = matches!(element.shape, Shape::Struct);
        if let Some(name) = element.name()
            && (is_struct || matches!(name.as_bytes(), b"usize" | b"isize"))
        {
            self.push("element ").push(name).push("\n");
        }
        if is_struct && element.is_any_bytes {
            self.push("plain\n");
        }
        if let Some(fingerprint) = element.derived {
            self.numbers("derived", &[fingerprint]);
        }
    }

    /// Counts a launch parameter. Only a kernel that needs PTX 8.1 asks for it, since the first
    /// drivers for CUDA 12 cannot load that.
    const fn reserve(&mut self, size: usize, align: usize) {
        let before = self.parameter_bytes;
        self.parameter_bytes = before.next_multiple_of(align) + size;
        assert!(
            self.parameter_bytes <= PARAMETER_LIMITS[1],
            "a kernel's parameters can have at most 32,736 bytes in all; pass a large value in an \
             array, as `&T` or `&[T]`"
        );
        if before <= PARAMETER_LIMITS[0] && self.parameter_bytes > PARAMETER_LIMITS[0] {
            self.push("min_ptx 8.1\n");
        }
    }

    /// Adds the line `box swizzle clamped length...`.
    const fn push_box(&mut self, tensor_box: &TensorBox) {
        self.push("box ").push_number(tensor_box.swizzle());
        self.push(" ").push_number(tensor_box.is_clamped() as usize);
        self.push_lengths(tensor_box.shape());
    }

    /// Ends a line with the lengths of `shape`.
    const fn push_lengths(&mut self, mut shape: &[usize]) {
        while let [len, rest @ ..] = shape {
            self.push(" ").push_number(*len);
            shape = rest;
        }
        self.push("\n");
    }

    const fn push_type(&mut self, data: &Data) -> &mut Self {
        match data.shape {
            Shape::Named(name) | Shape::Atomic(name) => self.push(name),
            Shape::Array(element, len) => {
                self.push("[").push_type(element).push(";").push_number(len).push("]")
            }
            Shape::Struct => self.push(if data.is_cell { "cell" } else { "struct" }),
        }
    }

    const fn push_number(&mut self, number: usize) -> &mut Self {
        self.push_digits(number as u128)
    }

    const fn push_digits(&mut self, number: u128) -> &mut Self {
        if number >= 10 {
            self.push_digits(number / 10);
        }
        self.push_bytes(&[b'0' + (number % 10) as u8])
    }

    const fn push(&mut self, text: &str) -> &mut Self {
        self.push_bytes(text.as_bytes())
    }

    const fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let free = self.bytes.split_at_mut(self.size).1;
        free.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
        self.size += bytes.len();
        self
    }
}
