//! Chooses the architecture that a module is for.

use crate::Result;
use crate::llvm::{Module, Value};
use crate::signature::Signature;

/// Those that PTX 8.0 knows, from Turing on, in order. The builder's library has the same list.
const KNOWN: [&str; 7] = ["sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a"];

/// The instructions of `ampere` and `hopper` that Turing lacks, and the first architecture of each.
const INSTRUCTIONS: [(&str, &str); 13] = [
    ("cp.async.", "sm_80"),
    ("mma.sync.aligned.m16n8k16.", "sm_80"),
    ("mma.sync.aligned.m8n8k4.row.col.f64.", "sm_80"),
    ("barrier.cluster.", "sm_90"),
    ("cp.async.bulk.", "sm_90"),
    ("fence.proxy.async", "sm_90"),
    ("mbarrier.init.", "sm_80"),
    ("mbarrier.arrive.", "sm_90"),
    ("mbarrier.try_wait.", "sm_90"),
    ("prefetch.tensormap", "sm_90"),
    ("stmatrix.", "sm_90"),
    ("setmaxnreg.", "sm_90a"),
    ("wgmma.", "sm_90a"),
];

/// 90 for `sm_90a`.
pub fn number(arch: &str) -> u64 {
    arch.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0)
}

fn newest<'a>(least: &'a str, others: impl Iterator<Item = &'a str>) -> &'a str {
    others.chain([least]).max_by_key(|arch| (number(arch), arch.len())).unwrap_or(least)
}

/// `least`, or the highest `min_arch` if that is newer.
pub fn asked_for<'a>(kernels: &'a [Signature], least: &'a str) -> Result<&'a str> {
    let arch = newest(least, kernels.iter().filter_map(|kernel| kernel.field("min_arch")));
    if KNOWN.contains(&arch) {
        return Ok(arch);
    }
    Err(format!("`min_arch` is {arch}, but it must be one of {}", KNOWN.join(", ")))
}

/// `least`, or the first architecture that has all instructions of the optimised `module`.
pub fn needed_by<'a>(module: &Module, least: &'a str) -> &'a str {
    let callees = module.definitions().flat_map(Value::calls).map(Value::callee);
    let texts: Vec<_> = callees.filter_map(Value::assembly_text).collect();
    let is_used = |opcode: &str| texts.iter().any(|text| text.contains(opcode));
    newest(least, INSTRUCTIONS.iter().filter(|(opcode, _)| is_used(opcode)).map(|&(_, arch)| arch))
}
