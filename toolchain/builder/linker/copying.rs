//! Copies instructions and basic blocks, so that the copies use each other.

use std::collections::HashMap;

use crate::llvm::{Builder, Module, Opcode, Value};

/// What takes the place of each value, and of each target of a branch, in one copy of some code.
#[derive(Default)]
pub struct Copies(HashMap<Value, Value>);

impl Copies {
    pub fn has(&self, original: Value) -> bool {
        self.0.contains_key(&original)
    }

    /// What has no copy stands for itself.
    pub fn of(&self, original: Value) -> Value {
        self.0.get(&original).copied().unwrap_or(original)
    }

    pub fn set(&mut self, original: Value, copy: Value) {
        self.0.insert(original, copy);
    }

    /// Copies an instruction that [is speculatable](Value::is_speculatable) to where the original
    /// might not run. Its operands must have their copies by now.
    pub fn speculate(&mut self, builder: &Builder<'_>, original: Value) {
        let copy = builder.copy(original);
        self.redirect(copy);
        // The copy keeps flags such as `nuw`, so it may be poison wherever the original would not have run.
        // Nothing may promise that it is not, and whatever decides on it there must freeze it.
        if copy.opcode() == Opcode::CALL {
            (0..=copy.arguments().count() as u32)
                .for_each(|at| copy.remove_attribute(at, "noundef"));
        }
        self.set(original, copy);
    }

    /// Fills the second block of each pair with a copy of the first, and returns the new
    /// instructions. One that already has a copy is left out. A block that is not copied, and that
    /// one of these leads to, gets the copies' values in its `phi`s too.
    pub fn fill(&mut self, module: &Module, blocks: &[(Value, Value)]) -> Vec<(Value, Value)> {
        let places: HashMap<_, _> = blocks.iter().copied().collect();
        let mut added = Vec::new();
        for &(block, place) in blocks {
            self.0.entry(block).or_insert(place);
            let builder = module.builder_at_end(place);
            for original in block.contents() {
                self.0.entry(original).or_insert_with(|| {
                    let copy = match original.opcode() {
                        Opcode::PHI => builder.phi(original.ty()),
                        _ => builder.copy(original),
                    };
                    added.push((original, copy));
                    copy
                });
            }
        }
        for &(original, copy) in &added {
            if original.opcode() != Opcode::PHI {
                self.redirect(copy);
                continue;
            }
            for (value, from) in original.incoming() {
                places.get(&from).inspect(|&&place| copy.add_incoming(self.of(value), place));
            }
        }
        for &(block, place) in blocks {
            let exits = block.successors().filter(|next| !places.contains_key(next));
            for phi in exits.flat_map(Value::phis) {
                phi.add_incoming(self.of(phi.incoming_from(block)), place);
            }
        }
        added
    }

    fn redirect(&self, copy: Value) {
        for (index, operand) in (0..).zip(copy.operands()).filter(|&(_, it)| self.has(it)) {
            copy.set_operand(index, self.of(operand));
        }
    }
}
