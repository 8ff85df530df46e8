//! The code of one kernel, with the functions that are still calls: the recursive and the very large
//! ones, and those behind a pointer.

use std::collections::{HashMap, HashSet};

use super::flow::Flow;
use super::{BARRIER, BLOCK_WIDE, Rule};
use crate::calls::is_address_taken;
use crate::llvm::{Module, Opcode, Value};

pub struct Program {
    /// The kernel comes first.
    functions: Vec<Value>,
    flows: HashMap<Value, Flow>,
    pointed_at: Vec<Value>,
    /// The calls of each function.
    calls: HashMap<Value, Vec<Value>>,
}

impl Program {
    pub fn new(module: &Module, kernel: Value, rule: Rule) -> Self {
        let pointed_at = module.definitions().filter(|&it| is_address_taken(it)).collect();
        let (flows, calls) = (HashMap::new(), HashMap::new());
        let mut program = Self { functions: vec![kernel], flows, pointed_at, calls };
        let synchronising = program.synchronising(module);
        let mut next = 0;
        while let Some(&function) = program.functions.get(next) {
            // Barriers stop waiting for a thread that has left the kernel. A tile would lack its part.
            let may_leave = rule == Rule::RunningThreads && function == kernel;
            let flow = Flow::new(function, |block| {
                (block.terminator().opcode() == Opcode::RETURN && !may_leave)
                    || block.contents().any(|it| program.may_call(it, &synchronising))
            });
            for call in flow.blocks.iter().flat_map(|block| block.contents()) {
                for callee in program.callees(call) {
                    if callee != kernel && !program.calls.contains_key(&callee) {
                        program.functions.push(callee);
                    }
                    program.calls.entry(callee).or_default().push(call);
                }
            }
            program.flows.insert(function, flow);
            next += 1;
        }
        program
    }

    /// The markers of operations, and all functions that can reach one.
    fn synchronising(&self, module: &Module) -> HashSet<Value> {
        let markers = [BLOCK_WIDE, BARRIER].into_iter().filter_map(|name| module.function(name));
        let mut found: HashSet<_> = markers.collect();
        loop {
            let others = module.definitions().filter(|it| !found.contains(it));
            let more: Vec<_> =
                others.filter(|it| it.calls().any(|call| self.may_call(call, &found))).collect();
            if more.is_empty() {
                return found;
            }
            found.extend(more);
        }
    }

    fn may_call(&self, instruction: Value, functions: &HashSet<Value>) -> bool {
        instruction.opcode() == Opcode::CALL
            && (functions.contains(&instruction.callee())
                || self.callees(instruction).iter().any(|it| functions.contains(it)))
    }

    /// The functions with a body that `instruction` may call. A pointer may be to any of the right type.
    pub fn callees(&self, instruction: Value) -> Vec<Value> {
        if instruction.opcode() != Opcode::CALL || instruction.callee().is_inline_assembly() {
            return Vec::new();
        }
        let callee = [instruction.callee()];
        let candidates = if callee[0].is_function() { &callee[..] } else { &self.pointed_at };
        let fits =
            |it: &Value| !it.is_declaration() && it.value_type() == instruction.called_type();
        candidates.iter().copied().filter(fits).collect()
    }

    pub fn calls_of(&self, function: Value) -> &[Value] {
        self.calls.get(&function).map_or(&[], Vec::as_slice)
    }

    pub fn flow(&self, function: Value) -> &Flow {
        &self.flows[&function]
    }

    /// The function of `instruction` and the number of its block, unless the flow leaves that out.
    pub fn locate(&self, instruction: Value) -> Option<(Value, usize)> {
        let function = instruction.enclosing_function()?;
        Some((function, self.flows.get(&function)?.number(instruction.block())?))
    }

    pub fn instructions(&self) -> impl Iterator<Item = Value> {
        let blocks = self.functions.iter().flat_map(|function| &self.flows[function].blocks);
        blocks.flat_map(|block| block.contents())
    }
}
