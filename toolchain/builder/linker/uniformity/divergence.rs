//! Spreads divergence from its sources, through values, local memory, branches and calls.
//!
//! Everything starts as uniform, and becomes divergent at most once. The blocks between a divergent
//! branch and its join are run by only some threads. Whatever those blocks merge or store is divergent,
//! which includes the variables of a loop that the branch leaves. A branch among them adds nothing, so
//! the work is close to linear.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::ops::Range;

use super::behaviour::{self, Behaviour};
use super::flow::Region;
use super::locals::{Locals, Target};
use super::program::Program;
use crate::llvm::{Module, Opcode, Value};

/// Why only some threads run a block.
#[derive(Clone, Copy)]
pub struct Split {
    /// A branch, or a call through a pointer.
    pub branch: Value,
    /// The [`Behaviour::Divergent`] instruction on which its choice depends.
    pub source: Value,
}

pub struct Divergent {
    /// The blocks that only some threads may run.
    pub blocks: HashMap<Value, Split>,
    /// The divergent values, each with its source.
    pub values: HashMap<Value, Value>,
}

pub fn find(module: &Module, program: &Program) -> Divergent {
    let mut state = Divergence {
        module,
        program,
        locals: Locals::find(module, program),
        reads: HashMap::new(),
        sources: HashMap::new(),
        memory: HashMap::new(),
        splits: HashMap::new(),
        split_functions: HashMap::new(),
        pending: Vec::new(),
        branches: BinaryHeap::new(),
    };
    for instruction in program.instructions() {
        state.note_reads(instruction);
        if behaviour::of(instruction) == Behaviour::Divergent {
            state.mark(instruction, instruction);
        }
    }
    state.spread();
    for (&function, &split) in &state.split_functions {
        for &block in &program.flow(function).blocks {
            state.splits.entry(block).or_insert(split);
        }
    }
    Divergent { blocks: state.splits, values: state.sources }
}

enum Step {
    Value(Value),
    /// These bytes of a local object have become divergent, because of this source.
    Memory(Value, Range<i64>, Value),
    /// Only some threads run this block.
    Block(Value, Split),
}

struct Divergence<'a> {
    module: &'a Module,
    program: &'a Program,
    locals: Locals,
    /// The instructions that read each local object, with the place and the size.
    reads: HashMap<Value, Vec<(Value, Target, Option<i64>)>>,
    /// The source of each divergent value. A store counts as one if what it writes is divergent.
    sources: HashMap<Value, Value>,
    /// The divergent bytes of each local object.
    memory: HashMap<Value, Vec<Range<i64>>>,
    splits: HashMap<Value, Split>,
    /// The functions that only some threads call.
    split_functions: HashMap<Value, Split>,
    pending: Vec<Step>,
    /// The divergent branches that are left, by their blocks' numbers. An outer one is taken first.
    branches: BinaryHeap<Reverse<(usize, Value)>>,
}

impl Divergence<'_> {
    fn note_reads(&mut self, instruction: Value) {
        let (pointers, size) = match instruction.opcode() {
            Opcode::LOAD => {
                (vec![instruction.operand(0)], Some(self.module.size_of(instruction.ty())))
            }
            Opcode::CALL if is_copy(instruction) => {
                (vec![instruction.operand(1)], length(instruction))
            }
            Opcode::CALL if instruction.callee().is_inline_assembly() => {
                (instruction.arguments().collect(), None)
            }
            _ => return,
        };
        for target in pointers.into_iter().flat_map(|pointer| self.locals.targets(pointer)) {
            self.reads.entry(target.object).or_default().push((instruction, target, size));
        }
    }

    fn mark(&mut self, value: Value, source: Value) {
        if let Entry::Vacant(entry) = self.sources.entry(value) {
            entry.insert(source);
            self.pending.push(Step::Value(value));
        }
    }

    fn spread(&mut self) {
        loop {
            match self.pending.pop() {
                Some(Step::Value(value)) => self.spread_from(value, self.sources[&value]),
                Some(Step::Memory(object, bytes, source)) => {
                    self.spread_to_reads(object, bytes, source)
                }
                Some(Step::Block(block, split)) => self.spread_to_effects(block, split),
                None => match self.branches.pop() {
                    Some(Reverse((number, branch))) => self.split_at(number, branch),
                    None => return,
                },
            }
        }
    }

    fn spread_from(&mut self, value: Value, source: Value) {
        if let Some((function, number)) = self.program.locate(value) {
            if value.opcode() == Opcode::RETURN {
                self.program.calls_of(function).iter().for_each(|&call| self.mark(call, source));
            } else if value == value.block().terminator() {
                self.branches.push(Reverse((number, value)));
            }
            for (target, size) in self.writes(value) {
                self.pending.push(Step::Memory(target.object, target.bytes(size), source));
            }
        }
        for user in value.users().filter(|&user| self.program.locate(user).is_some()) {
            let callees = self.program.callees(user);
            if callees.is_empty() {
                if behaviour::of(user) == Behaviour::Pure {
                    self.mark(user, source);
                }
                continue;
            }
            for (index, _) in (0..).zip(user.arguments()).filter(|&(_, it)| it == value) {
                callees.iter().for_each(|callee| self.mark(callee.parameter(index), source));
            }
            if user.callee() == value {
                self.split_call(user, Split { branch: user, source });
                self.mark(user, source);
            }
        }
    }

    /// The local memory that `instruction` itself may write, with the size if that is known.
    fn writes(&self, instruction: Value) -> Vec<(Target, Option<i64>)> {
        let (pointer, size) = match instruction.opcode() {
            Opcode::LOAD => return Vec::new(),
            Opcode::STORE => (1, Some(self.module.size_of(instruction.operand(0).ty()))),
            Opcode::CALL if instruction.is_memory_intrinsic() => (0, length(instruction)),
            _ if behaviour::of(instruction) == Behaviour::Divergent => {
                let targets = instruction.operands().flat_map(|it| self.locals.targets(it));
                return targets.map(|target| (target.anywhere(), None)).collect();
            }
            _ => return Vec::new(),
        };
        let targets = self.locals.targets(instruction.operand(pointer));
        targets.into_iter().map(|target| (target, size)).collect()
    }

    fn spread_to_reads(&mut self, object: Value, bytes: Range<i64>, source: Value) {
        let known = self.memory.entry(object).or_default();
        if known.iter().any(|old| old.start <= bytes.start && bytes.end <= old.end) {
            return;
        }
        known.push(bytes.clone());
        let mut reads = self.reads.remove(&object).unwrap_or_default();
        reads.retain(|&(reader, from, size)| {
            let read = from.bytes(size);
            let part = read.start.max(bytes.start)..read.end.min(bytes.end);
            if part.is_empty() {
                return true;
            }
            let written = self.writes(reader);
            match written[..] {
                // Moving a struct leaves its other fields uniform.
                [(to, Some(_))] if is_copy(reader) && from.is_exact && to.is_exact => {
                    let shift = to.offset - from.offset;
                    let moved = part.start + shift..part.end + shift;
                    self.pending.push(Step::Memory(to.object, moved, source));
                    true
                }
                _ => {
                    self.mark(reader, source);
                    false
                }
            }
        });
        self.reads.insert(object, reads);
    }

    fn split_at(&mut self, number: usize, branch: Value) {
        if self.splits.contains_key(&branch.block()) {
            return;
        }
        let flow = self.program.flow(branch.enclosing_function().expect("it is an instruction"));
        let Some(Region { blocks, join, arrivals }) = flow.region(number) else { return };
        let split = Split { branch, source: self.sources[&branch] };
        for block in blocks {
            if let Entry::Vacant(entry) = self.splits.entry(block) {
                entry.insert(split);
                self.pending.push(Step::Block(block, split));
                let end = Some(block.terminator()).filter(|end| end.opcode() == Opcode::RETURN);
                block.phis().chain(end).for_each(|merge| self.mark(merge, split.source));
            }
        }
        // The join may have other predecessors, between which a uniform branch has chosen.
        for phi in join.into_iter().flat_map(Value::phis) {
            let ways =
                phi.incoming().filter(|(it, from)| arrivals.contains(from) && !it.is_undefined());
            if HashSet::<Value>::from_iter(ways.map(|(value, _)| value)).len() > 1 {
                self.mark(phi, split.source);
            }
        }
    }

    fn spread_to_effects(&mut self, block: Value, split: Split) {
        for instruction in block.contents() {
            if behaviour::of(instruction) == Behaviour::Agreed
                || !self.writes(instruction).is_empty()
            {
                self.mark(instruction, split.source);
            }
            self.split_call(instruction, split);
        }
    }

    fn split_call(&mut self, instruction: Value, split: Split) {
        for callee in self.program.callees(instruction) {
            if let Entry::Vacant(entry) = self.split_functions.entry(callee) {
                entry.insert(split);
                let blocks = &self.program.flow(callee).blocks;
                self.pending.extend(blocks.iter().map(|&block| Step::Block(block, split)));
            }
        }
    }
}

fn is_copy(call: Value) -> bool {
    call.is_memcpy() || call.is_memmove()
}

/// The bytes that a `memcpy`, `memmove` or `memset` writes, if that is a constant.
fn length(call: Value) -> Option<i64> {
    call.operand(2).as_signed_number()
}
