//! What an instruction's result depends on, apart from memory and control flow.

use super::simplify::UNIFORM_BYTES;
use crate::llvm::{FUNCTION, Opcode, Value};
use crate::{unroll, versions};

const SPECIAL_REGISTER: &str = "llvm.nvvm.read.ptx.sreg.";

/// How the names of the special registers start that a block's threads share.
const UNIFORM_REGISTERS: [&str; 8] = [
    "ntid",
    "ctaid",
    "nctaid",
    "cluster",
    "ncluster",
    "warpsize",
    "dynamic_smem_size",
    "total_smem_size",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Behaviour {
    /// It is uniform if its operands are.
    Pure,
    /// It is uniform whatever its operands are.
    Uniform,
    /// The threads that run it together get the same result, but it may be another one each time.
    Agreed,
    /// It is divergent, and so is whatever it may write.
    Divergent,
}

pub fn of(instruction: Value) -> Behaviour {
    match instruction.opcode() {
        Opcode::LOAD if !instruction.is_plain_access() => Behaviour::Divergent,
        Opcode::ATOMIC_RMW | Opcode::COMPARE_EXCHANGE => Behaviour::Divergent,
        Opcode::CALL => match instruction.callee() {
            callee if callee.is_inline_assembly() => of_assembly(callee),
            callee if callee.is_function() && callee.is_declaration() => of_declared(callee),
            _ => Behaviour::Pure,
        },
        _ => Behaviour::Pure,
    }
}

fn of_declared(function: Value) -> Behaviour {
    let name = function.name();
    let is_pure = match &*name {
        UNIFORM_BYTES => return Behaviour::Agreed,
        // The link step makes each of these a constant, or tests it once for the whole launch.
        versions::MARKER | unroll::MARKER => return Behaviour::Uniform,
        // Its other markers only compute.
        _ if name.starts_with("ferrokern_") => true,
        _ if name.starts_with(SPECIAL_REGISTER) => {
            is_uniform_register(&name[SPECIAL_REGISTER.len()..])
        }
        // Of the GPU's own intrinsics, only arithmetic has no effect on memory.
        _ if name.starts_with("llvm.nvvm.") => function.attribute(FUNCTION, "memory") == Some(0),
        _ => name.starts_with("llvm."),
    };
    if is_pure { Behaviour::Pure } else { Behaviour::Divergent }
}

fn of_assembly(assembly: Value) -> Behaviour {
    let code = code_of(assembly);
    if code.contains("barrier.red.") || code.contains("bar.red.") {
        return Behaviour::Agreed;
    }
    // Without an instruction it only hides a value from the optimiser, as `black_box` does.
    let is_pure = code.trim().is_empty()
        || !(assembly.has_side_effects() || reads_position(&code) || crosses_lanes(&code));
    if is_pure { Behaviour::Pure } else { Behaviour::Divergent }
}

/// The text of inline assembly, without its comments.
fn code_of(assembly: Value) -> String {
    let text = assembly.assembly_text().unwrap_or_default();
    text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code)).collect()
}

fn is_uniform_register(name: &str) -> bool {
    UNIFORM_REGISTERS.iter().any(|start| name.starts_with(start))
}

fn reads_position(code: &str) -> bool {
    !code.split('%').skip(1).all(is_uniform_register)
}

fn crosses_lanes(code: &str) -> bool {
    code.contains(".sync") || code.contains("activemask")
}

pub const POSITION: &str = "the thread's position";

/// Names a [`Behaviour::Divergent`] instruction for the user.
pub fn describe_source(instruction: Value) -> &'static str {
    const ATOMIC: &str = "an atomic or volatile access";
    if instruction.opcode() != Opcode::CALL {
        return ATOMIC;
    }
    let callee = instruction.callee();
    match callee.is_inline_assembly().then(|| code_of(callee)) {
        Some(code) if code.contains("%laneid") || code.contains("%tid") => POSITION,
        Some(code) if code.contains("atom.") => ATOMIC,
        Some(code) if crosses_lanes(&code) => "a warp operation",
        Some(_) => "inline PTX",
        None if callee.name().starts_with(SPECIAL_REGISTER) => POSITION,
        None if ["malloc", "free"].contains(&&*callee.name()) => "the heap",
        None => "a call of an external function",
    }
}
