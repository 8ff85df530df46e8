//! Finds out which functions call, or refer to, which others.

use std::collections::{HashMap, HashSet};

use crate::llvm::{Module, Opcode, Value};

/// Everything from which `value` can be reached, through calls, function pointers or statics.
pub fn dependents(value: Value) -> HashSet<Value> {
    let (mut found, mut pending) = (HashSet::new(), vec![value]);
    while let Some(next) = pending.pop() {
        let users = next.users().map(|user| user.enclosing_function().unwrap_or(user));
        pending.extend(users.filter(|&user| found.insert(user)));
    }
    found
}

/// The functions that have inline assembly with this `text` in it, and all that can reach them.
pub fn reaching_assembly(module: &Module, text: &str) -> HashSet<Value> {
    let has_text = |call: Value| call.callee().assembly_text().is_some_and(|it| it.contains(text));
    let direct = module.definitions().filter(|function| function.calls().any(has_text));
    direct.flat_map(|function| dependents(function).into_iter().chain([function])).collect()
}

/// The calls among the functions that a module defines. An indirect call counts as a call of every
/// function whose address is taken.
pub struct CallGraph(HashMap<Value, Vec<Value>>);

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        let pointed_at: Vec<_> = module.definitions().filter(|f| is_address_taken(*f)).collect();
        let callees = |function: Value| {
            let (direct, others): (Vec<_>, Vec<_>) =
                function.calls().map(Value::callee).partition(|callee| callee.is_function());
            let calls_indirectly = others.iter().any(|callee| !callee.is_inline_assembly());
            let defined = direct.into_iter().filter(|callee| !callee.is_declaration());
            defined.chain(pointed_at.iter().copied().filter(|_| calls_indirectly)).collect()
        };
        Self(module.definitions().map(|function| (function, callees(function))).collect())
    }

    pub fn callees(&self, function: Value) -> impl Iterator<Item = Value> {
        self.0[&function].iter().copied()
    }

    /// The functions that are recursive, or that lead to one that is.
    pub fn unbounded(&self) -> HashSet<Value> {
        let mut remaining: HashSet<_> = self.0.keys().copied().collect();
        loop {
            let calls_one =
                |&function: &Value| self.callees(function).any(|f| remaining.contains(&f));
            let fewer: HashSet<_> = remaining.iter().copied().filter(calls_one).collect();
            if fewer.len() == remaining.len() {
                return fewer;
            }
            remaining = fewer;
        }
    }
}

pub fn is_address_taken(function: Value) -> bool {
    function.users().any(|user| {
        user.opcode() != Opcode::CALL || user.arguments().any(|argument| argument == function)
    })
}
