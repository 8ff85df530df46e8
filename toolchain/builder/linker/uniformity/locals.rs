//! Finds the pointers into memory of which each thread has its own: local variables and the heap.
//!
//! All other memory is shared. Threads that read one address of it together get the same value, or else
//! the kernel has a data race.

use std::collections::HashMap;
use std::ops::Range;

use super::program::Program;
use crate::llvm::{Module, Opcode, Value};

/// Where a pointer may point.
#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    /// An `alloca`, or a call of `malloc`.
    pub object: Value,
    /// The offset in bytes. Unless it is exact, it may be any higher one too.
    pub offset: i64,
    pub is_exact: bool,
}

impl Target {
    /// The bytes that an access of this `size` may touch.
    pub fn bytes(self, size: Option<i64>) -> Range<i64> {
        let end = size.filter(|_| self.is_exact).map(|size| self.offset.saturating_add(size));
        self.offset..end.unwrap_or(i64::MAX)
    }

    pub fn anywhere(self) -> Self {
        Self { offset: 0, is_exact: false, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    /// A pointer, or an integer or a struct that was made from one.
    Value(Value),
    /// Any part of this object.
    Memory(Value),
}

#[derive(Default)]
pub struct Locals {
    targets: HashMap<Holder, Vec<Target>>,
    has_changed: bool,
}

impl Locals {
    pub fn find(module: &Module, program: &Program) -> Self {
        let (mut locals, instructions) = (Self::default(), Vec::from_iter(program.instructions()));
        for &object in &instructions {
            if object.opcode() == Opcode::ALLOCA || object.is_call_of("malloc") {
                locals.add(Holder::Value(object), [Target { object, offset: 0, is_exact: true }]);
            }
        }
        while std::mem::take(&mut locals.has_changed) {
            instructions.iter().for_each(|&it| locals.follow(module, program, it));
        }
        locals
    }

    pub fn targets(&self, pointer: Value) -> Vec<Target> {
        self.held_by(Holder::Value(pointer))
    }

    fn held_by(&self, holder: Holder) -> Vec<Target> {
        self.targets.get(&holder).cloned().unwrap_or_default()
    }

    /// The targets of the pointers that are stored where `pointer` points.
    fn load(&self, pointer: Value) -> Vec<Target> {
        let objects = self.targets(pointer).into_iter().map(|target| target.object);
        objects.flat_map(|object| self.held_by(Holder::Memory(object))).collect()
    }

    fn store(&mut self, pointer: Value, stored: &[Target]) {
        for target in self.targets(pointer) {
            self.add(Holder::Memory(target.object), stored.iter().copied());
        }
    }

    fn follow(&mut self, module: &Module, program: &Program, instruction: Value) {
        let (result, operand) = (Holder::Value(instruction), |at| instruction.operand(at));
        let callees = program.callees(instruction);
        match instruction.opcode() {
            Opcode::ALLOCA | Opcode::COMPARE_INTEGERS => {}
            Opcode::LOAD => self.add(result, self.load(operand(0))),
            Opcode::STORE => self.store(operand(1), &self.targets(operand(0))),
            Opcode::CALL if instruction.is_memcpy() || instruction.is_memmove() => {
                self.store(operand(0), &self.load(operand(1)));
            }
            Opcode::CALL if !callees.is_empty() => {
                for (index, argument) in (0..).zip(instruction.arguments()) {
                    for callee in &callees {
                        self.add(Holder::Value(callee.parameter(index)), self.targets(argument));
                    }
                }
            }
            Opcode::RETURN => {
                let function = instruction.enclosing_function().expect("it is an instruction");
                let returned: Vec<_> =
                    instruction.operands().flat_map(|it| self.targets(it)).collect();
                for &call in program.calls_of(function) {
                    self.add(Holder::Value(call), returned.iter().copied());
                }
            }
            Opcode::ELEMENT_POINTER => {
                let bases = self.targets(operand(0)).into_iter();
                self.add(result, bases.map(|base| step(module, instruction, base)));
            }
            opcode => {
                let is_copy = [Opcode::PHI, Opcode::SELECT, Opcode::FREEZE].contains(&opcode)
                    || [Opcode::INSERT_VALUE, Opcode::EXTRACT_VALUE].contains(&opcode);
                for operand in instruction.operands() {
                    let targets = self.targets(operand).into_iter();
                    self.add(result, targets.map(|it| if is_copy { it } else { it.anywhere() }));
                }
            }
        }
    }

    fn add(&mut self, holder: Holder, targets: impl IntoIterator<Item = Target>) {
        for new in targets {
            let known = self.targets.entry(holder).or_default();
            let Some(old) = known.iter_mut().find(|old| old.object == new.object) else {
                known.push(new);
                self.has_changed = true;
                continue;
            };
            let both = match new.offset < old.offset {
                // A pointer that steps backwards in a loop would otherwise take a round for each step.
                true => old.anywhere(),
                false => Target { is_exact: old.is_exact && new == *old, ..*old },
            };
            self.has_changed |= std::mem::replace(old, both) != both;
        }
    }
}

/// Where the `getelementptr` instruction `pointer` leads from `base`. An index that is not a constant
/// still leaves out the fields before an array, such as the position of an iterator that owns it.
fn step(module: &Module, pointer: Value, base: Target) -> Target {
    let scaled = module.scaled_index(pointer);
    match scaled.and_then(|(index, size)| index.as_signed_number()?.checked_mul(size)) {
        Some(bytes) => Target { offset: base.offset.saturating_add(bytes).max(0), ..base },
        None if pointer.only_steps_forwards() => Target { is_exact: false, ..base },
        None => base.anywhere(),
    }
}
