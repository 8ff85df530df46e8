//! Inlines the functions that LLVM leaves as calls.
//!
//! LLVM weighs a call as on a CPU. On a GPU a call also puts its arrays in local memory, and makes
//! the pointers that it passes generic. So CUDA's compiler inlines nearly everything, and so do we.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::calls::CallGraph;
use crate::llvm::{FUNCTION, Machine, Module, Value};

/// How many instructions the extra copies of functions may add to one function. Helpers that each
/// call the next several times would otherwise make the code, and the compile time, exponential.
const MOST_GROWTH: usize = 10_000;

/// Marks the calls to inline, and returns whether there are any. `module` must be optimised, so that
/// its functions have their real sizes.
pub fn mark_remaining_calls(module: &Module) -> bool {
    let recursive = CallGraph::new(module).unbounded();
    let mut plan = Plan { recursive, sizes: HashMap::new(), has_marks: false };
    for kernel in module.definitions().filter(|function| function.is_kernel()) {
        plan.visit(kernel);
    }
    plan.has_marks
}

/// Brings each iterator's code into its loop, for the steps that unroll before the usual passes.
///
/// An iterator's `next` merges `Some` and `None`, and the loop then branches on which it was. Until
/// jump threading joins those paths, the iterator's state is no constant even in an unrolled loop.
/// LLVM skips that pass for a GPU, so it runs without a target. It never copies a barrier.
pub fn flatten_iterators(module: &Module, machine: &Machine) -> Result<()> {
    module.run_passes(c"cgscc(inline,function(sroa,early-cse))", Some(machine))?;
    module.run_passes(c"function(instcombine<no-verify-fixpoint>,jump-threading)", None)
}

struct Plan {
    /// These and all that they call stay as they are. Much of that is `core::fmt`.
    recursive: HashSet<Value>,
    /// The size that each visited function will have.
    sizes: HashMap<Value, usize>,
    has_marks: bool,
}

impl Plan {
    /// Chooses among the calls in `function`, and returns its size with those inlined.
    fn visit(&mut self, function: Value) -> usize {
        if let Some(&size) = self.sizes.get(&function) {
            return size;
        }
        let mut groups: Vec<(Value, Vec<Value>)> = Vec::new();
        for call in function.calls().filter(|&call| self.is_hot(call)) {
            match groups.iter_mut().find(|(callee, _)| *callee == call.callee()) {
                Some((_, calls)) => calls.push(call),
                None => groups.push((call.callee(), vec![call])),
            }
        }
        let mut choices = Vec::new();
        for (callee, calls) in groups {
            let size = self.visit(callee);
            if !has(calls[0], "noinline") {
                // Without other callers, one copy only takes the place of the function itself.
                let is_only_caller = callee.users().count() == calls.len();
                choices.push((size * (calls.len() - usize::from(is_only_caller)), size, calls));
            }
        }
        choices.sort_by_key(|&(growth, ..)| growth);
        let (mut total, mut grown) = (function.instructions().count(), 0);
        for (growth, size, calls) in choices {
            grown += growth;
            if grown > MOST_GROWTH {
                break;
            }
            total += size * calls.len();
            calls.iter().for_each(|call| call.set_attribute(FUNCTION, "alwaysinline", 0));
            self.has_marks = true;
        }
        self.sizes.insert(function, total);
        total
    }

    fn is_hot(&self, call: Value) -> bool {
        let callee = call.callee();
        let is_defined = callee.is_function() && !callee.is_declaration();
        is_defined && !self.recursive.contains(&callee) && !has(call, "cold")
    }
}

fn has(call: Value, attribute: &str) -> bool {
    [call, call.callee()].iter().any(|it| it.attribute(FUNCTION, attribute).is_some())
}
