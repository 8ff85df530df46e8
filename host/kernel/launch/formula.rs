//! Evaluates the formulas of launch constants, which the link step has written.
//!
//! A formula is a list of steps with spaces between them, and its value is that of the last. A step is
//! `NAME,BITS,OPERAND...`, and gives an integer of that many bits. For example, this is the second word
//! of the first launch parameter, modulo 8: `parameter,64,0,8 number,64,7 and,64,0,1`.
//!
//! | Name | Operands |
//! |---|---|
//! | `number` | the value |
//! | `parameter` | the launch parameter's position, and an offset in bytes |
//! | `ntid`, `nctaid` | the axis of the block or the grid, from 0 for x |
//! | LLVM's name for an instruction, a predicate or an intrinsic | the positions of earlier steps |

use std::collections::HashMap;

use ferrokern_abi::Dim3;
use ferrokern_abi::sim::Argument;
use smallvec::SmallVec;

/// The value of each formula of a kernel.
pub type Values = SmallVec<[u32; 24]>;

/// An operation on up to three values. It also gets the number of high bits that the first does not use.
type Operation = fn([u64; 3], u32) -> u64;

#[derive(Clone, Copy)]
enum Source {
    Number(u64),
    Parameter { position: usize, offset: usize },
    Block(usize),
    Grid(usize),
    Computed(Operation, [usize; 3]),
}

struct Step {
    source: Source,
    bits: u32,
}

/// The formulas of one kernel. They have many steps in common, and each is evaluated only once.
#[derive(Default)]
pub struct Formulas {
    steps: Vec<Step>,
    /// The place of each step, by its name and its numbers.
    places: HashMap<(String, Vec<usize>), usize>,
    /// The last step of each formula.
    results: Vec<usize>,
}

impl Formulas {
    /// Adds a formula of a kernel whose launch parameters have these `sizes`. `None` if it is damaged.
    pub fn add(&mut self, text: &str, sizes: &[usize]) -> Option<()> {
        let mut own = Vec::new();
        for step in text.split(' ') {
            let (name, numbers) = step.split_once(',')?;
            let numbers = numbers.split(',').map(|number| number.parse().ok());
            let mut numbers: Vec<usize> = numbers.collect::<Option<_>>()?;
            let bits = *numbers.first().filter(|bits| (1..=64).contains(*bits))?;
            let source = match (name, &mut numbers[1..]) {
                ("number", &mut [value]) => Source::Number(value as u64),
                ("parameter", &mut [position, offset]) => {
                    let room = sizes.get(position)?.checked_sub(offset)?;
                    (bits.div_ceil(8) <= room).then_some(Source::Parameter { position, offset })?
                }
                ("ntid", &mut [axis @ 0..3]) => Source::Block(axis),
                ("nctaid", &mut [axis @ 0..3]) => Source::Grid(axis),
                (_, operands @ [_, ..]) => {
                    for operand in operands.iter_mut() {
                        *operand = *own.get(*operand)?;
                    }
                    let operands = std::array::from_fn(|at| operands[at.min(operands.len() - 1)]);
                    Source::Computed(operation(name)?, operands)
                }
                _ => return None,
            };
            own.push(*self.places.entry((name.into(), numbers)).or_insert_with(|| {
                self.steps.push(Step { source, bits: bits as u32 });
                self.steps.len() - 1
            }));
        }
        self.results.push(own.pop()?);
        Some(())
    }

    /// The value of each in one launch.
    ///
    /// # Safety
    /// The `arguments` must be readable, and have the sizes that the formulas were added for.
    pub unsafe fn evaluate(&self, grid: Dim3, block: Dim3, arguments: &[Argument]) -> Values {
        let along = |extent: Dim3, axis: usize| u64::from([extent.x, extent.y, extent.z][axis]);
        let mut values = SmallVec::<[u64; 256]>::new();
        for &Step { source, bits } in &self.steps {
            let value = match source {
                Source::Number(value) => value,
                Source::Parameter { position, offset } => {
                    let (mut bytes, count) = ([0; 8], bits.div_ceil(8) as usize);
                    // SAFETY: `add` has checked that these bytes are inside the parameter, and the link
                    // step names no parameter that may have padding.
                    unsafe {
                        arguments[position]
                            .data
                            .add(offset)
                            .copy_to_nonoverlapping(bytes.as_mut_ptr(), count)
                    };
                    u64::from_le_bytes(bytes)
                }
                Source::Block(axis) => along(block, axis),
                Source::Grid(axis) => along(grid, axis),
                Source::Computed(operation, operands) => {
                    operation(operands.map(|step| values[step]), 64 - self.steps[operands[0]].bits)
                }
            };
            values.push(value & u64::MAX >> (64 - bits));
        }
        self.results.iter().map(|&step| values[step] as u32).collect()
    }
}

/// Where LLVM leaves a result undefined, as for a division by zero, the kernel does not use it.
fn operation(name: &str) -> Option<Operation> {
    fn signed(value: u64, unused: u32) -> i64 {
        (value << unused) as i64 >> unused
    }
    Some(match name {
        "add" => |[a, b, _], _| a.wrapping_add(b),
        "sub" => |[a, b, _], _| a.wrapping_sub(b),
        "mul" => |[a, b, _], _| a.wrapping_mul(b),
        "udiv" => |[a, b, _], _| a.checked_div(b).unwrap_or(0),
        "urem" => |[a, b, _], _| a.checked_rem(b).unwrap_or(0),
        "shl" => |[a, b, _], _| a.wrapping_shl(b as u32),
        "lshr" => |[a, b, _], _| a.wrapping_shr(b as u32),
        "ashr" => |[a, b, _], unused| signed(a, unused).wrapping_shr(b as u32) as u64,
        "and" => |[a, b, _], _| a & b,
        "or" => |[a, b, _], _| a | b,
        "xor" => |[a, b, _], _| a ^ b,
        "umin" => |[a, b, _], _| a.min(b),
        "umax" => |[a, b, _], _| a.max(b),
        "usub.sat" => |[a, b, _], _| a.saturating_sub(b),
        "select" => |[a, b, c], _| if a == 1 { b } else { c },
        "trunc" | "zext" => |[a, ..], _| a,
        "sext" => |[a, ..], unused| signed(a, unused) as u64,
        "eq" => |[a, b, _], _| (a == b).into(),
        "ne" => |[a, b, _], _| (a != b).into(),
        "ult" => |[a, b, _], _| (a < b).into(),
        "ule" => |[a, b, _], _| (a <= b).into(),
        "ugt" => |[a, b, _], _| (a > b).into(),
        "uge" => |[a, b, _], _| (a >= b).into(),
        "slt" => |[a, b, _], unused| (signed(a, unused) < signed(b, unused)).into(),
        "sle" => |[a, b, _], unused| (signed(a, unused) <= signed(b, unused)).into(),
        "sgt" => |[a, b, _], unused| (signed(a, unused) > signed(b, unused)).into(),
        "sge" => |[a, b, _], unused| (signed(a, unused) >= signed(b, unused)).into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of(text: &str) -> Option<u32> {
        let words = [100u64, -16i64 as u64];
        let (grid, block) = (Dim3::new(7, 8, 9), Dim3::new(4, 32, 1));
        let mut formulas = Formulas::default();
        // An earlier formula shifts the places of the steps, and shares some.
        formulas.add("number,32,5 number,32,3 add,32,0,1", &[16])?;
        formulas.add(text, &[16])?;
        // SAFETY: the argument has the 16 bytes.
        Some(unsafe { formulas.evaluate(grid, block, &[Argument::of(&words)]) }[1])
    }

    #[test]
    fn steps_wrap_and_compare_in_their_own_width() {
        for (text, value) in [
            ("parameter,64,0,0 number,64,7 and,64,0,1", 4),
            ("ntid,32,1 nctaid,32,2 mul,32,0,1 trunc,8,2", 32),
            ("parameter,32,0,8 number,32,0 slt,1,0,1", 1),
            ("parameter,32,0,8 zext,64,0 number,64,0 slt,1,1,2", 0),
            ("parameter,8,0,8 sext,32,0", -16i32 as u32),
            ("parameter,16,0,8 number,16,2 ashr,16,0,1", 0xfffc),
            ("number,32,3 number,32,5 sub,32,0,1 ugt,1,2,1 select,32,3,0,1", 3),
            ("number,32,3 number,32,0 udiv,32,0,1", 0),
        ] {
            assert_eq!(value_of(text), Some(value), "{text}");
        }
    }

    #[test]
    fn a_damaged_formula_is_refused() {
        let outside = ["parameter,64,0,9", "parameter,8,1,0", "ntid,32,3", "add,32,0,0"];
        for text in outside.into_iter().chain(["", "number,65,1", "number,8,1 fadd,8,0,0"]) {
            assert_eq!(value_of(text), None, "{text}");
        }
    }
}
