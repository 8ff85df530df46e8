//! Compiles a kernel twice: for the usual arguments, and for all others.
//!
//! The device library says what is usual, such as a stride of one item, by `is_usual(condition)`. In
//! the fast version every such call is true, and in the general one false. The kernel starts by
//! testing all the conditions. They depend only on the launch, so all threads take the same version,
//! and the choice is a [launch constant](launch_constants).

use std::collections::HashMap;

use crate::copying::Copies;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::{launch_constants, loops};

/// The device library's `platform::is_usual` calls this.
pub const MARKER: &str = "ferrokern_is_usual";

/// The registers that hold the sizes of the block and the grid.
const LAUNCH_SIZES: [&str; 2] =
    ["llvm.nvvm.read.ptx.sreg.ntid.", "llvm.nvvm.read.ptx.sreg.nctaid."];

/// This must come before the module is optimised.
pub fn prepare(module: &Module) {
    module.function(MARKER).into_iter().for_each(Value::promise_purity);
}

/// The marker, for a condition that the link step adds itself before [`split`].
pub fn marker(module: &Module) -> Value {
    let truth = module.int_type(1);
    let declare = || module.declare_function(MARKER, truth.function_of(&[truth]));
    module.function(MARKER).unwrap_or_else(declare)
}

/// Replaces every marker, and returns whether there were any. `module` must be inlined. Unless it
/// `may_grow`, its kernels get only the general version.
pub fn split(module: &Module, may_grow: bool) -> bool {
    let Some(marker) = module.function(MARKER).filter(|it| it.is_used()) else { return false };
    for kernel in module.definitions().filter(|function| may_grow && function.is_kernel()) {
        let mut known = HashMap::new();
        let calls = kernel.calls().filter(|call| call.callee() == marker);
        let (constant, open): (Vec<_>, Vec<_>) = calls
            .filter(|call| is_uniform(call.operand(0), &mut known))
            .partition(|call| call.operand(0).as_number().is_some());
        constant.into_iter().for_each(|call| call.replace_instruction(call.operand(0)));
        if !open.is_empty() {
            add_general_version(module, kernel, &open);
        }
    }
    marker.users().for_each(|call| call.replace_instruction(call.ty().constant(0)));
    true
}

/// Whether `value` can be computed from the launch's parameters and sizes alone.
pub fn is_uniform(value: Value, known: &mut HashMap<Value, bool>) -> bool {
    if !value.is_instruction() {
        return true;
    }
    if let Some(&answer) = known.get(&value) {
        return answer;
    }
    let callee = (value.opcode() == Opcode::CALL).then(|| value.callee().name());
    // The marker's own value differs between the versions.
    let varies = callee.is_some_and(|name| {
        let is_size = LAUNCH_SIZES.iter().any(|size| name.starts_with(size));
        !name.starts_with("llvm.") || (name.starts_with("llvm.nvvm.") && !is_size)
    });
    let answer =
        !varies && value.is_speculatable() && value.operands().all(|it| is_uniform(it, known));
    known.insert(value, answer);
    answer
}

/// The kernel's own code becomes the fast version, since a copy loses the debugger's variables.
fn add_general_version(module: &Module, kernel: Value, calls: &[Value]) {
    let fast: Vec<_> = kernel.blocks().collect();
    let builder = module.builder_at_end(module.block_before(fast[0]));
    // LLVM gives a fixed place in the frame only to the locals of a function's first block.
    fast[0].contents().filter(|it| it.opcode() == Opcode::ALLOCA).for_each(|it| builder.take(it));
    let mut early = Copies::default();
    let conditions = calls.iter().map(|call| compute(&builder, &mut early, call.operand(0)));
    let is_usual = builder.all(conditions.map(|condition| builder.freeze(condition)));

    let general: Vec<_> = fast.iter().map(|&block| (block, module.block_before(fast[0]))).collect();
    let copies = Copies::default().fill(module, &general);
    // Its loops are not worth vectorising.
    let lanes = copies.iter().map(|&(_, copy)| copy).filter(|copy| copy.is_call_of(loops::LANES));
    lanes.for_each(|call| call.replace_instruction(call.ty().constant(1)));
    let is_usual = launch_constants::mark(module, &builder, is_usual);
    builder.branch(is_usual, fast[0], general[0].1);
    calls.iter().for_each(|call| call.replace_instruction(builder.truth(true)));
}

/// Computes a value that [`is_uniform`] again, where `builder` is.
pub fn compute(builder: &Builder<'_>, copies: &mut Copies, value: Value) -> Value {
    if value.is_instruction() && !copies.has(value) {
        for operand in value.operands() {
            compute(builder, copies, operand);
        }
        copies.speculate(builder, value);
    }
    copies.of(value)
}
