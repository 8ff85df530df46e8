//! Writes down how a value follows from a launch's parameters and sizes.

use std::collections::HashMap;

use super::MARKER;
use crate::llvm::{Opcode, Value};
use crate::mode::Mode;
use crate::signature::Signature;

/// The intrinsics that a formula has as operations of the same name.
const INTRINSICS: [&str; 3] = ["umin", "umax", "usub.sat"];

/// The launch parameters that a formula may read, with their numbers. A struct may have padding, which the
/// host must not read, and the host does not know the address of a parameter that is read in place.
pub fn readable_parameters(kernel: Value, signature: &Signature) -> HashMap<Value, u32> {
    let mut readable = HashMap::new();
    for (first, line) in signature.parameters() {
        let count = match line.mode {
            Mode::Slice => 2,
            Mode::View | Mode::Output | Mode::Rows | Mode::PerRow => 1,
            Mode::Value if line.item.starts_with(['u', 'i', 'b']) => 1,
            _ => 0,
        };
        let numbers =
            (first..first + count).filter(|it| kernel.attribute(it + 1, "byval").is_none());
        readable.extend(numbers.map(|number| (kernel.parameter(number), number)));
    }
    readable
}

pub struct Formula<'a> {
    parameters: &'a HashMap<Value, u32>,
    steps: Vec<String>,
    /// The step that gives each value, if there can be one.
    known: HashMap<Value, Option<u64>>,
}

impl<'a> Formula<'a> {
    pub fn new(parameters: &'a HashMap<Value, u32>) -> Self {
        Self { parameters, steps: Vec::new(), known: HashMap::new() }
    }

    /// The formula for the step `result`.
    pub fn text(&self, result: u64) -> String {
        self.steps[..=result as usize].join(" ")
    }

    /// Adds a step, and returns its number.
    pub fn add(&mut self, name: &str, bits: u32, operands: &[u64]) -> u64 {
        let operands: String = operands.iter().map(|operand| format!(",{operand}")).collect();
        self.steps.push(format!("{name},{bits}{operands}"));
        self.steps.len() as u64 - 1
    }

    /// Adds the steps that `value` needs, unless a formula cannot express it.
    pub fn step_of(&mut self, value: Value) -> Option<u64> {
        if let Some(&step) = self.known.get(&value) {
            return step;
        }
        let bits = value.word_bits()?;
        let step = match value.keeps_its_operand() || value.is_call_of(MARKER) {
            true => self.step_of(value.operand(0)),
            false => {
                self.operation(value, bits).map(|(name, operands)| self.add(name, bits, &operands))
            }
        };
        self.known.insert(value, step);
        step
    }

    fn operation(&mut self, value: Value, bits: u32) -> Option<(&'static str, Vec<u64>)> {
        if let Some(number) = value.as_number() {
            return Some(("number", vec![number]));
        }
        if let Some(&number) = self.parameters.get(&value) {
            return Some(("parameter", vec![number.into(), 0]));
        }
        let (name, operands): (_, Vec<_>) = match value.opcode() {
            Opcode::EXTRACT_VALUE => {
                let array =
                    Some(value.operand(0)).filter(|it| it.is_array() && bits.is_multiple_of(8))?;
                let (number, offset) =
                    (*self.parameters.get(&array)?, value.first_index() * bits / 8);
                return Some(("parameter", vec![number.into(), offset.into()]));
            }
            Opcode::CALL => {
                let callee = value.callee().name();
                if let Some(register) = callee.strip_prefix("llvm.nvvm.read.ptx.sreg.") {
                    let (name, axis) = register.split_once('.')?;
                    let name = ["ntid", "nctaid"].into_iter().find(|&it| it == name)?;
                    return Some((name, vec!["xyz".find(axis)? as u64]));
                }
                let name = callee.strip_prefix("llvm.")?.rsplit_once('.')?.0;
                (INTRINSICS.into_iter().find(|&it| it == name)?, value.arguments().collect())
            }
            _ => (value.integer_operation()?, value.operands().collect()),
        };
        let steps = operands.into_iter().map(|operand| self.step_of(operand));
        Some((name, steps.collect::<Option<_>>()?))
    }
}
