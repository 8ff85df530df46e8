//! Finds a function's innermost loops, and describes their control flow.

use std::collections::{HashMap, HashSet};

use crate::llvm::{Opcode, Value};
use crate::panics::REPORTER;

/// A loop with no loop inside it. Its function must have had the passes `loop-simplify` and `lcssa`,
/// so that it has one way in and one back edge, and only `phi`s at its exits use its values.
pub struct Loop {
    pub preheader: Value,
    /// Each block comes after all that lead to it. So the header is first, and the latch last.
    pub blocks: Vec<Value>,
    members: HashSet<Value>,
    /// The blocks that every whole iteration runs.
    certain: HashSet<Value>,
}

impl Loop {
    pub fn all_in(function: Value) -> Vec<Self> {
        let order = reverse_postorder(function);
        let places: HashMap<_, _> = order.iter().copied().zip(0..).collect();
        let back_edges = order.iter().flat_map(|&latch| {
            let places = &places;
            latch
                .successors()
                .filter(move |it| places[it] <= places[&latch])
                .map(move |it| (latch, it))
        });
        back_edges.filter_map(|(latch, header)| Self::new(header, latch, &places)).collect()
    }

    fn new(header: Value, latch: Value, places: &HashMap<Value, usize>) -> Option<Self> {
        let (mut members, mut pending) = (HashSet::from([latch]), vec![latch]);
        while let Some(block) = pending.pop() {
            for from in block.predecessors().filter(|_| block != header) {
                // Any other edge closes an inner loop, or enters this one from the side.
                if !(places[&header]..places[&block]).contains(places.get(&from)?) {
                    return None;
                }
                pending.extend(members.insert(from).then_some(from));
            }
        }
        let entries: Vec<_> = header.predecessors().filter(|&from| from != latch).collect();
        let [preheader] = entries[..] else { return None };
        let mut blocks = Vec::from_iter(members.iter().copied());
        blocks.sort_by_key(|block| places[block]);
        // A block is certain if no edge jumps over it.
        let (mut certain, mut reach) = (HashSet::new(), 0);
        for &block in &blocks {
            certain.extend((reach <= places[&block]).then_some(block));
            let inside = block.successors().filter(|next| members.contains(next));
            reach = inside.map(|next| places[&next]).fold(reach, usize::max);
        }
        let has_preheader = preheader.successors().count() == 1;
        has_preheader.then_some(Self { preheader, blocks, members, certain })
    }

    pub fn header(&self) -> Value {
        self.blocks[0]
    }

    pub fn latch(&self) -> Value {
        self.blocks[self.blocks.len() - 1]
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.contents())
    }

    pub fn computes(&self, value: Value) -> bool {
        value.is_instruction() && self.members.contains(&value.block())
    }

    pub fn always_runs(&self, instruction: Value) -> bool {
        self.certain.contains(&instruction.block())
    }

    /// The value that a `phi` of the header has in the next iteration.
    pub fn next_value(&self, phi: Value) -> Option<Value> {
        let is_carried = phi.opcode() == Opcode::PHI && phi.block() == self.header();
        is_carried.then(|| phi.incoming_from(self.latch()))
    }

    /// Whether its threads may take different copies of it. They must not if it has a barrier or a warp
    /// operation, which any function that it calls might have.
    pub fn can_be_copied(&self) -> bool {
        const COOPERATION: [&str; 4] = [".sync", "barrier", "bar.", "activemask"];
        let mut callees =
            self.instructions().filter(|it| it.opcode() == Opcode::CALL).map(Value::callee);
        callees.all(|callee| {
            let text = callee.assembly_text().unwrap_or_else(|| callee.name());
            let is_builtin =
                callee.is_inline_assembly() || (callee.is_function() && callee.is_declaration());
            is_builtin && !COOPERATION.iter().any(|word| text.contains(word))
        })
    }

    /// Each edge that leaves the loop, as the blocks at its two ends.
    pub fn exits(&self) -> impl Iterator<Item = (Value, Value)> {
        let edges =
            self.blocks.iter().flat_map(|&from| from.successors().map(move |to| (from, to)));
        edges.filter(|(_, to)| !self.members.contains(to))
    }
}

/// Whether every path from `block` leads straight to a panic, and reads no memory on the way.
pub fn only_panics(block: Value) -> bool {
    block.blocks_from().all(|next| {
        let is_end = next.successors().count() == 0;
        next.contents().all(|it| it.opcode() != Opcode::LOAD)
            && (!is_end || next.contents().any(|it| it.is_call_of(REPORTER)))
    })
}

/// The blocks that can be reached, each before all that it leads to, except over a back edge.
fn reverse_postorder(function: Value) -> Vec<Value> {
    let entry = function.blocks().next().expect("the function is defined");
    let (mut order, mut seen) = (Vec::new(), HashSet::from([entry]));
    let mut path = vec![(entry, entry.successors())];
    while let Some((block, successors)) = path.last_mut() {
        match successors.find(|&next| seen.insert(next)) {
            Some(next) => path.push((next, next.successors())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
