//! The operands of a `wgmma`: where a descriptor says that they lie, and the product of their values.

use ferrokern_abi::hopper::Format;
use ferrokern_std::{bf16, f8e4m3, f8e5m2, f16};

use super::memory::{Chunk, Chunks, Memory, swizzled};

/// The bytes of K in one product.
const DEPTH_BYTES: usize = 32;

/// The rows of A, or the columns of B. Each value is widened to the bits of an `f32` or an `i32`.
pub struct Operand {
    format: Format,
    /// Its M or N.
    len: usize,
    /// The values for each index of K in turn.
    values: Vec<u32>,
}

fn size_of_value(format: Format) -> usize {
    match format {
        Format::I8 | Format::E4M3 | Format::E5M2 => 1,
        Format::F16 | Format::Bf16 => 2,
        Format::Tf32 => 4,
    }
}

impl Operand {
    pub fn zeros(format: Format, len: usize) -> Self {
        Self { format, len, values: vec![0; len * DEPTH_BYTES / size_of_value(format)] }
    }

    /// Reads the operand that `descriptor` describes, and adds the bytes that it has read to `chunks`.
    /// It fails if one of them is outside shared memory.
    pub fn read(
        memory: &mut Memory,
        descriptor: u64,
        is_k_major: bool,
        (format, len): (Format, usize),
        chunks: &mut Chunks,
    ) -> Option<Self> {
        let [start, leading, stride] =
            [0, 16, 32].map(|bit| (descriptor >> bit & 0x3fff) as usize * 16);
        let swizzle = [0, 128, 64, 32][(descriptor >> 62) as usize];
        let line = swizzle.max(16);
        let mut read = |offset: usize| {
            let chunk = Chunk::read(memory, swizzled((start + offset) as u32, swizzle as u32))?;
            chunks.0.push(chunk);
            Some(chunk.bytes)
        };
        // These are the canonical layouts of the PTX manual, in bytes.
        let mut operand = Self::zeros(format, len);
        if is_k_major {
            let next_chunk = if swizzle == 0 { leading } else { 16 };
            for (row, half) in (0..len).flat_map(|row| [(row, 0), (row, 1)]) {
                let bytes = read(row / 8 * stride + row % 8 * line + half * next_chunk)?;
                operand.set_along_k(row, 16 * half, &bytes);
            }
        } else {
            let (across, down) = if swizzle == 0 { (stride, leading) } else { (leading, stride) };
            for (k, row) in (0..16).flat_map(|k| (0..len).step_by(8).map(move |row| (k, row))) {
                let byte = 2 * row;
                let bytes = read(byte / line * across + byte % line + k / 8 * down + k % 8 * line)?;
                operand.set(k * len + row, 1, &bytes);
            }
        }
        Some(operand)
    }

    /// Sets the values of one `row`, from `first_byte` of K on.
    pub fn set_along_k(&mut self, row: usize, first_byte: usize, bytes: &[u8]) {
        self.set(first_byte / size_of_value(self.format) * self.len + row, self.len, bytes);
    }

    fn set(&mut self, first: usize, step: usize, bytes: &[u8]) {
        let slots = self.values[first..].iter_mut().step_by(step);
        for (slot, value) in slots.zip(bytes.chunks_exact(size_of_value(self.format))) {
            let half = || u16::from_le_bytes([value[0], value[1]]);
            *slot = match self.format {
                Format::F16 => f16::from_bits(half()).to_f32().to_bits(),
                Format::Bf16 => bf16::from_bits(half()).to_f32().to_bits(),
                Format::Tf32 => {
                    u32::from_le_bytes([value[0], value[1], value[2], value[3]]) & !0x1fff
                }
                Format::E4M3 => f8e4m3::from_bits(value[0]).to_f32().to_bits(),
                Format::E5M2 => f8e5m2::from_bits(value[0]).to_f32().to_bits(),
                Format::I8 => i32::from(value[0].cast_signed()).cast_unsigned(),
            };
        }
    }

    /// Adds `self * b` to the row-major `sums`. A product of two floats of these types is exact, so
    /// each term is rounded once.
    pub fn multiply(&self, b: &Self, sums: &mut [u32]) {
        let float = f32::from_bits;
        match self.format {
            Format::I8 => self.fold(b, sums, |sum, a, b| sum.wrapping_add(a.wrapping_mul(b))),
            _ => self.fold(b, sums, |sum, a, b| (float(sum) + float(a) * float(b)).to_bits()),
        }
    }

    fn fold(&self, b: &Self, sums: &mut [u32], add_term: impl Fn(u32, u32, u32) -> u32) {
        for (row, sums) in sums.chunks_exact_mut(b.len).enumerate() {
            for (a, b) in self.values.chunks_exact(self.len).zip(b.values.chunks_exact(b.len)) {
                let a = a[row];
                sums.iter_mut().zip(b).for_each(|(sum, &b)| *sum = add_term(*sum, a, b));
            }
        }
    }
}
